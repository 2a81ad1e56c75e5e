"""The A2A extensions of Dragoman's own. They only describe an agent, so no caller has to ask for them."""

CONTRACT_URI = "urn:dragoman:extension:mpl-contract:v1"
MANIFEST_URI = "urn:dragoman:extension:manifest:v1"
