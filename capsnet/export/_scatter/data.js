// The data that the writer put into the page, and the ways in which it is shown as text.

const ARRAY_TYPES = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

const byId = (id) => document.getElementById(id);

const DATA = JSON.parse(byId("data").textContent);
const COUNT = DATA.ids.length;

function readArray({ block, type }) {
  const text = byId(block).textContent;
  const bytes = Uint8Array.fromBase64?.(text) ?? decodeBase64(text);
  return new ARRAY_TYPES[type](bytes.buffer);
}

function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/** Strings among the children become text nodes. No script here ever parses markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const formatCount = (count) => count.toLocaleString("en");

const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Rounds to significant digits, but keeps all those before the point. */
function formatNumber(value, digits = 4) {
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-4 || size >= 1e15) return Number(value.toPrecision(digits)).toExponential();
  const decimals = clamp(digits - 1 - Math.floor(Math.log10(size)), 0, 20);
  return value.toLocaleString("en", { maximumFractionDigits: decimals });
}
