# Prometheus alert rules to start from; fit the thresholds to your traffic.
# They expect each node's admin port to be scraped by a job named "roomcast".
# Check them after a change with: promtool check rules alerts.yml
groups:
  - name: roomcast
    rules:
      - alert: RoomcastDown
        expr: up{job="roomcast"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: RoomcastNotReady
        expr: roomcast_ready == 0 and roomcast_draining == 0 unless roomcast_store_writable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not reached its store, or has not caught up with it"
          description: A new cluster has no store until all its nodes are there. Take no other node down meanwhile.

      - alert: RoomcastStoreUnwritable
        expr: roomcast_store_writable == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its data directory"
          description: Its disk is full or has failed; the log has the cause. It recovers by itself once there is space.

      - alert: RoomcastStoreRestarted
        expr: increase(roomcast_store_restarts_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted its store after it could not write"
          description: Its disk was full for a while, or is nearly so.

      - alert: RoomcastBusDown
        expr: roomcast_bus_connected == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost its link to NATS"
          description: Its clients stay connected, but get no messages from other nodes.

      - alert: RoomcastStoreDown
        expr: roomcast_store_up == 0 and roomcast_bus_connected == 1 and roomcast_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the store"
          description: Stored publishes, history and new bans fail. Check that a majority of the NATS servers are running.

      - alert: RoomcastPeersMissing
        expr: roomcast_bus_peers + 1 < on (job) group_left count by (job) (roomcast_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} sees fewer nodes than are running"
          description: The links between NATS servers are broken, or some node has a different --namespace.

      - alert: RoomcastLoopLagging
        expr: roomcast_loop_lag_seconds > 0.25
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has an event loop that keeps its clients waiting"

      - alert: RoomcastLoopSaturated
        expr: rate(roomcast_loop_busy_seconds_total[5m]) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has an event loop that is nearly always busy"
          description: Add cores or nodes.

      - alert: RoomcastPublishSlow
        expr: histogram_quantile(0.99, rate(roomcast_publish_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is slow to get messages stored"
          description: Check the store's disks and the links between its servers.

      - alert: RoomcastGaps
        expr: rate(roomcast_gaps_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps telling members that messages may be missing"
          description: Check the links to NATS, and whether history is kept long enough for clients to catch up.

      - alert: RoomcastHistoryEvicted
        expr: increase(roomcast_history_evicted_total{from="largest_rooms"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} deletes the largest rooms' oldest messages early"
          description: History has reached --history-max-bytes. The log names a room. Lower its history-size, or raise that flag.

      - alert: RoomcastHistoryFull
        expr: increase(roomcast_history_evicted_total{from="all_rooms"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} deletes the oldest messages of all rooms early"
          description: History is full of small rooms, so quiet rooms lose messages too. Raise --history-max-bytes, or shorten history-ttl.

      - alert: RoomcastSlowClients
        expr: rate(roomcast_closes_total{reason="too_slow"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} closes more than one slow client a second"
          description: Publish less to each room, or raise --client-queue.

      - alert: RoomcastShedding
        expr: increase(roomcast_shed_connections_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has reset connections at --max-buffered"

      - alert: RoomcastFull
        expr: rate(roomcast_closes_total{reason="overloaded"}[5m]) > 0.1 or rate(roomcast_accept_pauses_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is refusing clients"
          description: It is at a limit on connections or descriptors.

      - alert: RoomcastDescriptorsLow
        expr: process_open_fds{job="roomcast"} / process_max_fds > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its descriptor limit"

      - alert: RoomcastAuthHookFailing
        expr: rate(roomcast_auth_hook_calls_total{result="failed"}[5m]) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from the auth hook"
          description: Rooms whose rule says backend refuse their users meanwhile.

      - alert: RoomcastWebhookBacklog
        expr: max by (job) (roomcast_webhook_backlog) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Webhooks are piling up
          description: The backend is down, or slower than the events come.

      - alert: RoomcastWebhooksDropped
        expr: increase(roomcast_webhooks_dropped_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has given up on webhooks"
          description: The backend has missed events for good.

      - alert: RoomcastPublishHookFailing
        expr: rate(roomcast_publish_hook_calls_total{result="failed"}[5m]) > 0.1 or rate(roomcast_publish_hook_calls_total{result="overloaded"}[5m]) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no verdict from the publish hook"
          description: The backend is down, slow or wrong, and clients' messages are refused.

      - alert: RoomcastReloadRefused
        expr: roomcast_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its new configuration"
          description: It runs on the old one, and would not start with this one. Its log has the cause.

      - alert: RoomcastWrongAdminKey
        expr: rate(roomcast_admin_requests_total{code="unauthorized"}[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is called with a wrong admin key"
          description: A caller missed a rotation, or the admin port is exposed.

      - alert: RoomcastLogLinesDropped
        expr: increase(roomcast_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops log lines"
          description: The log's reader is too slow, and some admin calls may be missing from the log.
