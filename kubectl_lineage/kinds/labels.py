"""The names of our labels and annotations, and of Kubernetes' own that any kind may have."""

RUN_LABEL = "kubectl-lineage/run"  # On a workload and its pods. Its value is the submission's label.
SKIP_ANNOTATION = "kubectl-lineage/skip"  # "true", on a workload or one of its pod templates.
SKIP_CONTAINERS_ANNOTATION = "kubectl-lineage/skip-containers"  # Names and commas, in the same places.
ORIGIN_ANNOTATION = "kubectl-lineage/origin"  # From the webhook: the submitter and the manifest, sealed.
ADMISSION_ANNOTATION = "kubectl-lineage/admission"  # From the webhook: the label, and which request it was made for.
SESSION_ANNOTATION = "kubectl-lineage/session"  # This and the next are on pods, which mount them as files.
AUTHORITY_ANNOTATION = "kubectl-lineage/collector-ca"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
