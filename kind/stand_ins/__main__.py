"""Stand-ins for the training operators: `python -m kind.stand_ins NAMESPACE CRD...` serves those CRDs until killed.

They make real Jobs and pods with the names, labels, variables and status that the operators give them, and delete
them when the operators do. They have no webhooks, and leave out what does not bear on lineage.
"""

import sys
import time
from collections.abc import Callable

from kind.stand_ins import jobset, kubeflow, kuberay, mpi, trainjob, volcano
from kind.stand_ins.api import Api, Object

CONTROLLERS: dict[str, tuple[str, Callable[[Api, Object], None]]] = {
    "jobsets.jobset.x-k8s.io": ("v1alpha2", jobset.reconcile),
    "trainjobs.trainer.kubeflow.org": ("v1alpha1", trainjob.reconcile),
    "pytorchjobs.kubeflow.org": ("v1", kubeflow.reconcile),
    "tfjobs.kubeflow.org": ("v1", kubeflow.reconcile),
    "xgboostjobs.kubeflow.org": ("v1", kubeflow.reconcile),
    "jaxjobs.kubeflow.org": ("v1", kubeflow.reconcile),
    "mpijobs.kubeflow.org": ("v2beta1", mpi.reconcile),
    "rayjobs.ray.io": ("v1", kuberay.reconcile_job),
    "rayclusters.ray.io": ("v1", kuberay.reconcile_cluster),
    "jobs.batch.volcano.sh": ("v1alpha1", volcano.reconcile),
}


def main(namespace: str, *crds: str) -> None:
    api = Api(namespace)
    while True:
        for crd in crds:
            plural, group = crd.split(".", 1)
            version, reconcile = CONTROLLERS[crd]
            for workload in api.items(f"{group}/{version}", plural):
                workload.setdefault("status", {})
                reconcile(api, workload)
        time.sleep(0.25)


main(*sys.argv[1:])
