# Three clustered nodes. They need an image named roomcast, and a secret of that name
# with GATEWAY_ADMIN_KEY, GATEWAY_JWT_SECRET and GATEWAY_CLUSTER_SECRET.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: roomcast
spec:
  replicas: 3
  serviceName: roomcast-peers
  podManagementPolicy: Parallel # no node is ready until the others have started
  selector:
    matchLabels: { app: roomcast }
  template:
    metadata:
      labels: { app: roomcast }
    spec:
      terminationGracePeriodSeconds: 40
      securityContext: { runAsNonRoot: true, fsGroup: 65532 }
      containers:
        - name: gateway
          image: roomcast
          envFrom:
            - secretRef: { name: roomcast }
          env:
            - name: GATEWAY_NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: GATEWAY_CLUSTER_LISTEN
              value: 0.0.0.0:6222
            - name: GATEWAY_CLUSTER_PEERS
              value: roomcast-0.roomcast-peers:6222,roomcast-1.roomcast-peers:6222,roomcast-2.roomcast-peers:6222
            - name: GOMEMLIMIT
              value: 1600MiB
          ports:
            - { name: clients, containerPort: 8080 }
            - { name: admin, containerPort: 8081 }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          # The admin port still answers while the clients' port is full.
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 150 # a large store takes a while to open
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: roomcast-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true # nodes must find each other to become ready
  selector: { app: roomcast }
  ports:
    - { name: cluster, port: 6222 }
---
apiVersion: v1
kind: Service
metadata:
  name: roomcast
spec:
  selector: { app: roomcast }
  ports:
    - { name: clients, port: 8080 }
    - { name: admin, port: 8081 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: roomcast
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: roomcast }
