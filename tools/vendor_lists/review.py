"""Lists the minting calls and hosts that vendors describe, and that nobody has yet decided on.

Put each line that it prints in src/services/minting.toml or catalogue.toml, or else in reviewed.toml with the reason.
It fails while any is left.
"""

import argparse
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any

import descriptions
from descriptions import Operation

HERE = Path(__file__).parent
SERVICES = HERE / "../../src/services"
SECRET_FIELD = re.compile(
    r"(^|_)(secret|password|passphrase|private_key(_base64|_pem)?|secret_(access_)?key|api_key|key_material"
    r"|activation_code|(access|refresh|session|auth|authorization|bearer|id|identity)_token)$|^(token|pem)$"
)
# Operations that give out access, whatever their replies hold.
ACCESS_NAME = re.compile(
    r"^(POST|PUT) .*/(invit(e|ation)s?|(collaborators|memberships)/\*|(api_?)?keys|tokens|claimable_sandboxes)$"
    r"|^GET .*/token$|:Create(Api|Access)Key$|^sts:Get|^\w*(InviteCreate|[aA]piKeyCreate|RotateSecret)$"
)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def reasons_to_review(operation: Operation) -> list[str]:
    secrets = sorted(field for field in operation.fields if SECRET_FIELD.search(snake_case(field)))
    return secrets + (["its name"] if ACCESS_NAME.search(operation.name) else [])


def covers(entry: str, name: str) -> bool:
    """Whether an entry of minting.toml covers a route or a GraphQL field."""
    (method, _, pattern), (asked, _, path) = entry.partition(" "), name.partition(" ")
    if not pattern or not path:
        return fnmatchcase(name.lower(), entry.lower())
    segments = (
        "(/[^/]+)*" if part == "**" else "/" + re.escape(part).replace(r"\*", "[^/]*")
        for part in pattern[1:].split("/")
    )
    return method in ("*", asked) and re.fullmatch("".join(segments), path, re.IGNORECASE) is not None


def is_refused(operation: Operation, minting: Any) -> bool:
    calls = minting.get(operation.service, {})
    if operation.service == "aws":
        routes = calls.get(operation.name)
        return routes is not None and (
            operation.route is None or any(covers(route, operation.route) for route in routes)
        )
    return any(covers(entry, operation.name) for entries in calls.values() for entry in entries)


def gets_key(host: str, service: Any) -> bool:
    wildcards = service.get("wildcards", {})
    for pattern in service["hosts"]:
        if pattern.startswith("*.") and host.endswith(pattern[1:]):
            labels = re.sub(wildcards.get("ignore", "$^"), "", host.removesuffix(pattern[1:]), flags=re.VERBOSE)
            if re.search(wildcards.get("only", ""), labels, re.VERBOSE):
                return True
    return host in service["hosts"]


def undecided(operations: Iterable[Operation], hosts: dict[str, Iterable[str]]) -> Iterator[str]:
    minting, catalogue, reviewed = (
        tomllib.loads(path.read_text())
        for path in (SERVICES / "minting.toml", SERVICES / "catalogue.toml", HERE / "reviewed.toml")
    )

    def is_reviewed(service: str, name: str) -> bool:
        return any(covers(entry, name) for entries in reviewed.get(service, {}).values() for entry in entries)

    for operation in operations:
        reasons = reasons_to_review(operation)
        if reasons and not is_refused(operation, minting) and not is_reviewed(operation.service, operation.name):
            route = f" = {operation.route}" if operation.route else ""
            yield f"{operation.service}: {operation.name}{route} ({', '.join(reasons)})"
    for service in catalogue["service"]:
        for host in hosts.get(service["name"], []):
            if not gets_key(host, service) and not is_reviewed(service["name"], host):
                yield f"{service['name']}: host {host}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clients", type=Path, help="the folder that .ci/install-clients filled")
    clients = parser.parse_args().clients
    operations = chain(
        descriptions.aws(),
        descriptions.github(max(clients.glob("octokit-openapi-*.tgz"))),
        descriptions.generated_sdk("anthropic", ""),
        descriptions.generated_sdk("cloudflare", "/client/v4"),
        descriptions.generated_sdk("openai", "/v1"),
        descriptions.stripe(),
        descriptions.linear(clients / "node/node_modules/@linear/sdk"),
    )
    hosts: dict[str, Iterable[str]] = {
        "aws": descriptions.aws_hosts(),
        "anthropic": descriptions.hosts_in_sdk("anthropic", "_client.py"),
        "cloudflare": descriptions.hosts_in_sdk("cloudflare", "_client.py"),
        "gmail": descriptions.hosts_in_sdk("googleapiclient", "discovery_cache/documents/gmail.v1.json"),
        "hetzner": descriptions.hosts_in_sdk("hcloud", "_client.py"),
        "openai": descriptions.hosts_in_sdk("openai", "_data_residency.py"),
        "stripe": descriptions.hosts_in_sdk("stripe", "__init__.py"),
    }
    lines = sorted(set(undecided(operations, hosts)))
    sys.stdout.writelines(line + "\n" for line in lines)
    return 1 if lines else 0


if __name__ == "__main__":
    sys.exit(main())
