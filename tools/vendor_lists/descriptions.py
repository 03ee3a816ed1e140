"""Each vendor's operations and hosts, read from the machine-readable descriptions that it publishes."""

import ast
import gzip
import importlib
import json
import re
import tarfile
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A secret that lies deeper in a reply is part of some other object's settings.
DEEPEST_FIELD = 2


@dataclass(frozen=True)
class Operation:
    service: str
    # As minting.toml would name it: `POST /v1/keys`, a GraphQL field, or AWS's `scope:Action`.
    name: str
    # The fields of its reply that hold text.
    fields: frozenset[str]
    # For AWS, the route of an operation that has one.
    route: str | None = None


def package_folder(name: str) -> Path:
    return Path(importlib.import_module(name).__path__[0])


def wildcarded(path: str) -> str:
    return re.sub(r"\{[^}]*\+\}", "**", re.sub(r"\{[^}+]*\}", "*", path.split("?")[0])).rstrip("/")


def aws_models(name: str) -> Iterator[Any]:
    for service in sorted(path for path in (package_folder("botocore") / "data").iterdir() if path.is_dir()):
        yield json.loads(gzip.decompress((max(service.iterdir()) / f"{name}.json.gz").read_bytes()))


def aws_fields(shapes: Any, shape: str, name: str = "", depth: int = 0) -> Iterator[str]:
    found = shapes[shape]
    if found["type"] in ("string", "blob") and "enum" not in found:
        yield name
    elif found["type"] == "list":
        yield from aws_fields(shapes, found["member"]["shape"], name, depth)
    elif found["type"] == "structure" and depth < DEEPEST_FIELD:
        for member, value in found["members"].items():
            yield from aws_fields(shapes, value["shape"], member, depth + 1)


def aws() -> Iterator[Operation]:
    for model in aws_models("service-2"):
        about = model["metadata"]
        scope = about.get("signingName", about["endpointPrefix"])
        for name, operation in model["operations"].items():
            fields = aws_fields(model["shapes"], operation["output"]["shape"]) if "output" in operation else iter(())
            http = operation.get("http", {})
            is_rest = about["protocol"].startswith("rest")
            route = f"{http['method']} {wildcarded(http['requestUri'])}" if is_rest else None
            yield Operation("aws", f"{scope}:{name}", frozenset(fields), route)


def aws_hosts() -> Iterator[str]:
    """Every host that the endpoint rules can give in the commercial partition, with examples for its variables."""
    examples = {"Region": "us-east-1", "dnsSuffix": "amazonaws.com", "dualStackDnsSuffix": "api.aws"}

    def example(variable: re.Match[str]) -> str:
        name = variable[1].rpartition("#")[2]
        return examples.get(name, "us-east-1" if "region" in name.lower() else "x1")

    for rules in aws_models("endpoint-rule-set-1"):
        for url in re.findall(r'"url": "https://([^"/]+)', json.dumps(rules)):
            host = re.sub(r"\{([^}]*)\}", example, url)
            if host.endswith((".amazonaws.com", ".api.aws")):
                yield host


def openapi_fields(document: Any, schema: Any, name: str = "", depth: int = 0) -> Iterator[str]:
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    if schema.get("type") == "string" and "enum" not in schema:
        yield name
    for part in [*schema.get("allOf", []), *schema.get("oneOf", []), *schema.get("anyOf", []), schema.get("items")]:
        if part:
            yield from openapi_fields(document, part, name, depth)
    if depth < DEEPEST_FIELD:
        for member, value in schema.get("properties", {}).items():
            yield from openapi_fields(document, value, member, depth + 1)


def github(tarball: Path) -> Iterator[Operation]:
    """The tarball is that of the npm package @octokit/openapi."""
    with tarfile.open(tarball) as archive:
        file = archive.extractfile("package/generated/api.github.com.json")
        if file is None:
            raise ValueError(f"{tarball} has no description of api.github.com")
        document = json.load(file)
    for path, item in document["paths"].items():
        for method, operation in item.items():
            replies = [reply for status, reply in operation["responses"].items() if status.startswith("2")]
            schemas = [reply.get("content", {}).get("application/json", {}).get("schema", {}) for reply in replies]
            fields = frozenset(field for schema in schemas for field in openapi_fields(document, schema))
            yield Operation("github", f"{method.upper()} {wildcarded(path)}", fields)


def model_fields(kind: Any, name: str = "", depth: int = 0) -> Iterator[str]:
    if kind is str:
        yield name
    for part in typing.get_args(kind):
        yield from model_fields(part, name, depth)
    if isinstance(kind, type) and depth < DEEPEST_FIELD:
        for member, field in getattr(kind, "model_fields", {}).items():
            # Cloudflare wraps each reply in `result`.
            yield from model_fields(field.annotation, member, depth + (member != "result"))


def calls_in(file: Path) -> Iterator[ast.Call]:
    return (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call))


def first_path(node: ast.AST) -> str | None:
    texts = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str))
    return next((text for text in texts if text.startswith("/")), None)


def generated_sdk(service: str, prefix: str) -> Iterator[Operation]:
    """Anthropic, Cloudflare and OpenAI generate their Python SDKs from their OpenAPI documents, in one style."""
    folder = package_folder(service)
    for file in sorted((folder / "resources").rglob("*.py")):
        try:
            module = importlib.import_module(".".join(file.relative_to(folder.parent).with_suffix("").parts))
        except ImportError:
            # Cloudflare's `pipelines` imports itself in a circle. Its operations are judged by their names alone.
            module = None
        for call in calls_in(file):
            verb = re.fullmatch(r"self\._(get|post|put|patch|delete)(_api_list)?", ast.unparse(call.func))
            path = first_path(call.args[0]) if verb and call.args else None
            if verb and path:
                replies = [keyword.value for keyword in call.keywords if keyword.arg in ("cast_to", "model")]
                names = {node.id for reply in replies for node in ast.walk(reply) if isinstance(node, ast.Name)}
                fields = frozenset(field for name in names for field in model_fields(getattr(module, name, None)))
                yield Operation(service, f"{verb[1].upper()} {prefix}{wildcarded(path)}", fields)


def class_fields(definition: ast.ClassDef, depth: int = 1) -> Iterator[str]:
    for node in definition.body:
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) in ("str", "Optional[str]"):
            yield ast.unparse(node.target)
        elif isinstance(node, ast.ClassDef) and depth < DEEPEST_FIELD:
            yield from class_fields(node, depth + 1)


def stripe() -> Iterator[Operation]:
    """Stripe generates its Python SDK from its OpenAPI document too."""
    folder = package_folder("stripe")
    for file in sorted(folder.rglob("*_service.py")):
        imports = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
        modules = {alias.name: node.module or "" for node in imports for alias in node.names}
        for call in calls_in(file):
            request = call.args[1] if ast.unparse(call.func) == "cast" else None
            if not isinstance(request, ast.Call) or ast.unparse(request.func) != "self._request":
                continue
            fields: set[str] = set()
            for name in re.findall(r"\w+", ast.unparse(call.args[0])):
                source = folder.parent / (modules.get(name, "").replace(".", "/") + ".py")
                for node in ast.parse(source.read_text()).body if source.exists() else []:
                    fields.update(class_fields(node) if isinstance(node, ast.ClassDef) else ())
            method, path = ast.literal_eval(request.args[0]), first_path(request.args[1]) or ""
            yield Operation("stripe", f"{method.upper()} {wildcarded(path)}", frozenset(fields))


def linear(package: Path) -> Iterator[Operation]:
    """The folder is that of the npm package @linear/sdk, whose types are generated from the GraphQL schema."""
    text = "".join(file.read_text() for file in sorted(package.glob("dist/index-*.d.mts")))
    for name, body in re.findall(
        r"^type (\w+)(?:\$\d+)? = [^{;]*\{\n  __typename[^\n]*\n(.*?)^\};", text, re.MULTILINE | re.DOTALL
    ):
        for field, kind in re.findall(r"^  (\w+)\??: (.*);", body, re.MULTILINE):
            if name == "Mutation" or "String" in kind:
                yield Operation("linear", field, frozenset() if name == "Mutation" else frozenset([field]))


def hosts_in_sdk(service: str, file: str) -> Iterator[str]:
    return iter(re.findall(r'"https://([a-z0-9.-]+)', (package_folder(service) / file).read_text()))
