"""The S3 proxy sidecar: signs a container's requests again, streams them upstream, and records them."""
