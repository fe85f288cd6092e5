# Makes postern the only network route of every other pod in one namespace:
#     kubectl apply --namespace agents -f kubernetes.yaml
# Set the image (see Containerfile), the pods' address range and the allowlist first. The cluster's
# network plug-in must enforce NetworkPolicy. The tests load the policy below, but apply none of
# this to a cluster.
#
# The pods get no DNS, which would be a way out. They find the proxy through the variable that
# Kubernetes sets for each service that exists when they start:
#     env:
#       - {name: http_proxy, value: "http://$(POSTERN_SERVICE_HOST):3128"}
#       - {name: https_proxy, value: "http://$(POSTERN_SERVICE_HOST):3128"}
apiVersion: v1
kind: ConfigMap
metadata:
  name: postern
data:
  postern.ini: |
    [network]
    allow = @github @pypi

    [proxy]
    clients = 10.0.0.0/8
    metrics = 0.0.0.0:9810
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: postern
spec:
  replicas: 2
  selector:
    matchLabels: {app: postern}
  template:
    metadata:
      labels: {app: postern}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      # Names are looked up as given, not first under the cluster's search domains.
      dnsConfig:
        options: [{name: ndots, value: "1"}]
      securityContext:
        runAsNonRoot: true
        fsGroup: 3128
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postern
          image: registry.example/postern:0.1.0
          ports:
            - {name: proxy, containerPort: 3128}
            - {name: metrics, containerPort: 9810}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          lifecycle:
            # Keeps accepting until the service has stopped sending connections here.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 100m, memory: 32Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/postern, readOnly: true}
            - {name: state, mountPath: /var/lib/postern}
      volumes:
        - {name: policy, configMap: {name: postern}}
        - {name: state, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: postern
spec:
  selector: {app: postern}
  ports:
    - {name: proxy, port: 3128, targetPort: proxy}
---
# Whoever can give a pod the label app=postern can exempt it: do not let the agents edit pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-through-postern
spec:
  podSelector:
    matchExpressions: [{key: app, operator: NotIn, values: [postern]}]
  policyTypes: [Egress]
  egress:
    - to: [{podSelector: {matchLabels: {app: postern}}}]
      ports: [{protocol: TCP, port: 3128}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postern-clients
spec:
  podSelector:
    matchLabels: {app: postern}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {}}]
      ports: [{protocol: TCP, port: 3128}]
    - from: [{namespaceSelector: {}}]
      ports: [{protocol: TCP, port: 9810}]
