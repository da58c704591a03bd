apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  MLFLOW_TRACKING_URI: http://mlflow:5000
  OMP_NUM_THREADS: "1"
  PYTHONHASHSEED: "0"  # peft saves a set, whose order would differ from run to run.

  # The throw-away cluster has no route out, so the hub's cache is filled beforehand.
  HF_HUB_CACHE: /data/hub
  HF_HUB_OFFLINE: "1"

  # No telemetry.
  DO_NOT_TRACK: "true"
  HF_HUB_DISABLE_TELEMETRY: "1"
  HF_UPDATE_DOWNLOAD_COUNTS: "0"
  MLFLOW_DISABLE_TELEMETRY: "true"

  # Short logs.
  GIT_PYTHON_REFRESH: quiet
  HF_DATASETS_DISABLE_PROGRESS_BARS: "1"
  HF_HUB_DISABLE_PROGRESS_BARS: "1"
  MLFLOW_LOGGING_LEVEL: ERROR
  PYTHONWARNINGS: ignore
  TRANSFORMERS_VERBOSITY: error
