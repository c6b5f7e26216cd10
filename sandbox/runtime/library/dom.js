// DOMParser. The package builds the tree as it is written; what a browser would add or refuse is done here.
const { asText, textFrom } = require("library/host");
const { DOMParser: Parser, Element } = require("polyfills/dom");

// The prototype that HTML and XML documents share.
const DOCUMENT = Object.getPrototypeOf(Object.getPrototypeOf(new Parser().parseFromString("", "text/xml")));

const XML_TYPES = ["text/xml", "application/xml", "application/xhtml+xml", "image/svg+xml"];
const IN_HEAD = ["base", "link", "meta", "script", "style", "title"];
const DOCTYPE = /<!doctype\s+([\w:]+)(?:\s+public\s+"([^"]*)"|\s+system)?(?:\s+"([^"]*)")?/i;
const CAPITAL = /[A-Z]/;

// The package gives an XML attribute with its entities escaped again.
const { getAttribute } = Element.prototype;
Element.prototype.getAttribute = function (name) {
  return name === "class" ? getAttribute.call(this, name) : (this.getAttributeNode(name)?.value ?? null);
};
Element.prototype.toJSON = function () {
  return this.outerHTML;
};

// The package lacks the following, or finds nothing with them.

function namespaceOf(element) {
  const colon = element.tagName.indexOf(":");
  const declaration = colon < 0 ? "xmlns" : `xmlns:${element.tagName.slice(0, colon)}`;
  while (element && !element.hasAttribute(declaration)) element = element.parentElement;
  return element?.getAttribute(declaration) ?? null;
}

for (const prototype of [Element.prototype, DOCUMENT]) {
  const { getElementsByTagName } = prototype;
  prototype.getElementsByTagName = function (name) {
    return name === "*" ? this.querySelectorAll("*") : getElementsByTagName.call(this, name);
  };
  prototype.getElementsByTagNameNS = function (namespace, name) {
    const isNamed = (element) => name === "*" || element.localName.split(":").at(-1) === name;
    const isInside = (element) => namespace === "*" || namespaceOf(element) === (namespace || null);
    return this.querySelectorAll("*").filter((element) => isNamed(element) && isInside(element));
  };
}

function defineList(prototype, name, find) {
  Object.defineProperty(prototype, name, {
    get() {
      return find(this);
    },
  });
}

const childrenNamed = (parent, ...names) => [...parent.children].filter((child) => names.includes(child.localName));
const rowsOf = (parent) =>
  childrenNamed(parent, "tr", "thead", "tbody", "tfoot").flatMap((child) =>
    child.localName === "tr" ? [child] : rowsOf(child),
  );
defineList(Element.prototype, "rows", rowsOf);
defineList(Element.prototype, "cells", (row) => childrenNamed(row, "td", "th"));
defineList(DOCUMENT, "links", (document) => document.querySelectorAll("a[href], area[href]"));
defineList(DOCUMENT, "images", (document) => document.querySelectorAll("img"));

function lowerAttributeNames(document) {
  for (const element of document.querySelectorAll("*")) {
    if (element.ownerSVGElement || element.localName === "svg") continue;
    for (const name of element.getAttributeNames()) {
      if (!CAPITAL.test(name)) continue;
      const { value } = element.getAttributeNode(name);
      element.removeAttribute(name);
      element.setAttribute(name.toLowerCase(), value);
    }
  }
}

/** HTML may leave out its html, head, body and tbody tags. */
function addImpliedElements(document) {
  const child = (parent, name) => [...parent.children].find((element) => element.localName === name);
  const html = child(document, "html") ?? document.createElement("html");
  const [head, body] = ["head", "body"].map((name) => child(html, name) ?? child(document, name));
  const [newHead, newBody] = [head ?? document.createElement("head"), body ?? document.createElement("body")];
  const nodes = [...document.childNodes].flatMap((node) => (node === html ? [...html.childNodes] : [node]));
  const start = newBody.firstChild;
  let [inBody, pastBody] = [false, false];
  for (const node of nodes) {
    pastBody ||= node === body;
    if (node === head || node === body || node.nodeType === node.DOCUMENT_TYPE_NODE) continue;
    const isBlank = node.nodeType === node.COMMENT_NODE || (node.nodeType === node.TEXT_NODE && !node.data.trim());
    if (isBlank && !inBody) continue;
    inBody ||= pastBody || !IN_HEAD.includes(node.localName);
    if (inBody) newBody.insertBefore(node, pastBody ? null : start);
    else newHead.appendChild(node);
  }
  if (newHead.parentNode !== html) html.prepend(newHead);
  if (newBody.parentNode !== html) html.appendChild(newBody);
  if (!html.parentNode) document.appendChild(html);
  for (const row of document.querySelectorAll("table > tr")) {
    if (row.previousElementSibling?.localName !== "tbody") row.before(document.createElement("tbody"));
    row.previousElementSibling.appendChild(row);
  }
}

function parse(text, type) {
  const document = new Parser().parseFromString(text, type);
  // The package reads the doctype through RegExp.$1, which QuickJS lacks.
  if (document.doctype) {
    const [, name = "html", publicId = "", systemId = ""] = DOCTYPE.exec(text) ?? [];
    Object.assign(document.doctype, { name, publicId, systemId });
  }
  // It also splits a text at each entity.
  if (text.includes("&")) document.normalize();
  return document;
}

class DOMParser {
  parseFromString(source, type) {
    const text = asText(source, "parseFromString").replace(/^\ufeff/, "").replaceAll("\r\n", "\n");
    if (type === "text/html") {
      const document = parse(text, type);
      if (/\s[a-z-]*[A-Z][\w-]*\s*=/.test(text)) lowerAttributeNames(document);
      addImpliedElements(document);
      return document;
    }
    if (!XML_TYPES.includes(type)) throw new TypeError('parseFromString takes a type: "text/html" or "text/xml".');
    try {
      textFrom(["checkXml"], text.trimStart());
    } catch (error) {
      throw new SyntaxError(`The XML cannot be read: ${error.message}. "text/html" forgives broken markup.`);
    }
    return parse(text.trim(), "text/xml");
  }
}

module.exports = { DOMParser };
