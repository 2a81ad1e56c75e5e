"""What a gateway has logged and counted."""

import json

from prometheus_client.parser import text_string_to_metric_families

from tests.harness import wait_until
from tests.harness.process import http


def records(gateway):
    return [json.loads(line) for line in gateway.stderr.split("\n")[:-1]]


def call_record(gateway, response):
    def is_it(record):
        return record["message"] == "call" and record["request_id"] == response.headers["x-request-id"]

    [record] = wait_until(lambda: list(filter(is_it, records(gateway))))
    return record


def scrape(gateway):
    """A function that sums the samples with a name and labels."""
    families = text_string_to_metric_families(http.get(f"{gateway.url}/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return lambda name, **labels: sum(
        sample.value
        for sample in samples
        if sample.name == f"dragoman_{name}" and labels.items() <= sample.labels.items()
    )
