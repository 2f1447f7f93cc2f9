# A Ray cluster of V100 nodes, for KubeRay 1.6 or later. docs/clusters.md says how to use it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: decode-ray
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token # KubeRay keeps the token in a Secret of the cluster's name
  headGroupSpec:
    serviceType: ClusterIP
    enableIngress: false
    rayStartParams:
      num-cpus: "0"
      num-gpus: "0" # or on a GPU node it would offer the cards that the image lets it see
    template:
      spec:
        containers:
          - name: head
            image: decode-ray:latest # replace with the image in your registry, here and below
            envFrom:
              - secretRef:
                  name: decode-ray-stores # the AWS_ variables and MLFLOW_TRACKING_URI
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: v100
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          nodeSelector:
            nvidia.com/gpu.product: Tesla-V100-SXM2-16GB
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: decode-ray:latest
              envFrom:
                - secretRef:
                    name: decode-ray-stores
              resources:
                requests: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
---
# Only the cluster's own pods, its jobs and the KubeRay operator may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: decode-ray
spec:
  podSelector:
    matchLabels: {ray.io/cluster: decode-ray}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {ray.io/cluster: decode-ray}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: decode-ray-job}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
