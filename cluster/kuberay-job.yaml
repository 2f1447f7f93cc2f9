# One command on the cluster of kuberay-cluster.yaml. KubeRay never runs a finished RayJob again, so after a fault,
# resume it with: kubectl replace --force -f cluster/kuberay-job.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: decode-ray-generate
spec:
  entrypoint: python /opt/decode-ray/jobs/generate.py --out s3://my-bucket/data --train 100000
  clusterSelector:
    ray.io/cluster: decode-ray
  submitterPodTemplate:
    metadata:
      labels: {app.kubernetes.io/name: decode-ray-job}
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: decode-ray:latest # replace with the image in your registry
          env:
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: decode-ray, key: auth_token}
