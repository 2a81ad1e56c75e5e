// The content of messages and artifacts. None of it is ever markup, a link or an image.

import { count, h } from "./dom.js";

const MOST_CHARACTERS = 100_000;

/** Adds parts to a box. Neighbouring texts are joined, as the chunks of a stream are. */
export function addParts(box, parts) {
  for (const part of parts) {
    if ("text" in part) addText(textBlock(box, part), part.text);
    else if ("data" in part) addText(box.appendChild(h("pre.data", new Text())), JSON.stringify(part.data, null, 2));
    else if ("raw" in part) box.append(file(part));
    else if ("url" in part) box.append(h("p.file", h("span.tag", "link"), h("code.whole", part.url)));
    if (part.metadata) box.append(folded("Metadata", part.metadata));
  }
  return box;
}

export function folded(title, value) {
  return h("details.folded", h("summary", title), h("pre.data", JSON.stringify(value, null, 2)));
}

function textBlock(box, { media_type = "" }) {
  const last = box.lastChild;
  const continues = last?.className === "text" && last.dataset.type === media_type;
  return continues ? last : box.appendChild(h("p.text", { "data-type": media_type }, new Text()));
}

function addText(block, text) {
  const shown = block.firstChild;
  const room = MOST_CHARACTERS - shown.length;
  shown.appendData(text.slice(0, room));
  if (text.length > room && !block.firstElementChild) block.append(h("em.muted", " … The rest is in /api/v1."));
}

function file({ raw, filename, media_type }) {
  const bytes = atob(raw);
  const onclick = () => {
    // Not under its own media type, so that the browser saves it and never runs it.
    const blob = new Blob([Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))], { type: "application/octet-stream" });
    const link = h("a", { href: URL.createObjectURL(blob), download: filename || "file" });
    link.click();
    URL.revokeObjectURL(link.href);
  };
  const about = [media_type, `${count(bytes.length)} bytes`].filter(Boolean).join(", ");
  return h("p.file", h("strong", filename || "file"), h("span.muted", about), h("button", { onclick }, "Save"));
}
