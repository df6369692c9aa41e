# Three clustered nodes, for clients on ports 8010, 8020 and 8030.
name: roomcast

x-node: &node
  build:
    context: ../..
    dockerfile: docs/deploy/Dockerfile
  restart: unless-stopped
  stop_grace_period: 40s
  ulimits:
    nofile: 1048576
  environment:
    GATEWAY_ADMIN_KEY: ${GATEWAY_ADMIN_KEY:?set it, for example to the output of openssl rand -hex 16}
    GATEWAY_JWT_SECRET: ${GATEWAY_JWT_SECRET:?set it, for example to the output of openssl rand -hex 32}
    GATEWAY_CLUSTER_SECRET: ${GATEWAY_CLUSTER_SECRET:?set it, for example to the output of openssl rand -hex 32}
    GATEWAY_CLUSTER_LISTEN: 0.0.0.0:6222
    GATEWAY_CLUSTER_PEERS: node1:6222,node2:6222,node3:6222

services:
  node1:
    <<: *node
    command: [serve, --node-name, node1]
    ports: ["8010:8080", "127.0.0.1:8011:8081"]
    volumes: ["node1:/data"]
  node2:
    <<: *node
    command: [serve, --node-name, node2]
    ports: ["8020:8080", "127.0.0.1:8021:8081"]
    volumes: ["node2:/data"]
  node3:
    <<: *node
    command: [serve, --node-name, node3]
    ports: ["8030:8080", "127.0.0.1:8031:8081"]
    volumes: ["node3:/data"]

volumes:
  node1:
  node2:
  node3:
