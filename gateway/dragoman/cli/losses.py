"""What of an agent does not reach each kind of caller, or reaches it only as extra data."""

from dragoman.v1 import ir_pb2 as ir


def losses(info: ir.AgentInfo, streams: bool) -> dict[str, list[str]]:
    protocol = info.protocol.partition(" ")[0]
    is_acp, is_a2a = protocol == "ACP", protocol in ("A2A", "NovaOS")
    has_tasks = protocol not in ("MPL", "MCP")
    several_skills = len(info.skills) > 1
    required = ", ".join(extension.uri for extension in info.extensions if extension.required)
    but_acp, but_a2a = ("A2A", "MPL", "MCP"), ("ACP", "MPL", "MCP")

    facts: list[tuple[object, tuple[str, ...], str]] = [
        (not streams, ("all",), "The agent does not stream, so output comes in whole pieces."),
        (protocol == "NovaOS", ("all",), "Files and links are refused, since a NovaOS skill sees only text."),
        (not has_tasks, ("all",), "A call whose connection breaks cannot be rejoined, and the agent keeps no threads."),
        (protocol == "MPL", ("all",), "A call cannot be cancelled."),
        (is_acp, but_acp, "Citations, trajectories and message times arrive only as metadata."),
        (is_a2a, ("A2A",), "If the agent signs its card, the signature is dropped."),
        (is_a2a, ("ACP",), "A rejection reads as `failed`, and a pause for authorization as `awaiting`."),
        (is_a2a, ("ACP",), "Artifact names and metadata arrive only as extra keys of a part."),
        (several_skills, ("ACP",), "Skills are only listed as capabilities; `config.skill` chooses one."),
        (info.security_schemes, but_a2a, "Clients are not told how to authenticate."),
        (info.has_extended_info, but_a2a, "The extended card is out of reach."),
        (required, but_a2a, f"Plain clients cannot ask for the required extension {required}."),
        (streams, ("MPL",), "Output comes all at once, without progress."),
        (streams, ("MCP",), "Output streams only as progress notifications; the result has all of it."),
    ]
    return {
        kind: [text for applies, kinds, text in facts if applies and kind in kinds]
        for kind in ("all", "ACP", "A2A", "MPL", "MCP")
    }
