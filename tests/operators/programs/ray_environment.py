"""A Ray job that fails unless every part of its runtime environment reached its task."""

import os

import ray


@ray.remote
def fetch():
    import boto3
    import from_pip
    import from_pythonpath

    assert os.environ["SETUP_HOOK_RAN"] == "yes"
    assert "/data/modules" in os.environ["PYTHONPATH"].split(":") and ".lineage" not in os.environ["PYTHONPATH"]
    client = boto3.client("s3")
    assert client.meta.endpoint_url == os.environ["AWS_ENDPOINT_URL"]
    client.create_bucket(Bucket=os.environ["BUCKET"])
    client.put_object(Bucket=os.environ["BUCKET"], Key="greeting", Body=from_pip.WORD + from_pythonpath.WORD)


@ray.remote
def save():
    import boto3

    boto3.client("s3").download_file(os.environ["BUCKET"], "greeting", "/data/greeting")


ray.init()
environment = str(ray.get_runtime_context().runtime_env)
assert ".lineage" not in environment and "LD_" not in environment, environment
ray.get(fetch.remote())
ray.get(save.remote())
