// The service's public API, and the same requests as snippets.

export const base = new URL(".", location.href).href.replace(/\/$/, "");
let key = "";

export function setKey(value) {
  key = value;
}

export async function request(path, body) {
  const response = await fetch(base + path, {
    method: body ? "POST" : "GET",
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    body: body && !(body instanceof FormData) ? JSON.stringify(body) : body,
  }).catch(() => {
    throw new Error("The service did not answer.");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { code: answer.code });
  return answer;
}

export function upload(path, file, fields) {
  const form = new FormData();
  for (const entry of Object.entries({ ...fields, file })) form.append(...entry);
  return request(path, form);
}

export function socket(path) {
  const encoded = btoa(String.fromCharCode(...new TextEncoder().encode(key)));
  const protocol = "bearer." + encoded.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return new WebSocket(base.replace(/^http/, "ws") + path, key ? [protocol] : []);
}

export const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
export const literal = JSON.stringify;

export function curl(path, ...options) {
  const header = key ? ['-H "Authorization: Bearer $UNDULA_API_KEY"'] : [];
  return [`curl ${base}${path}`, ...header, ...options].join(" \\\n  ");
}

export function python(...lines) {
  return ["from undula import Client", "", `client = Client(${literal(base)})`, ...lines].join("\n");
}
