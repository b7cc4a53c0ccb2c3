// A request as a command or a program that runs as it stands. Neither holds the key.

import { base, hasKey } from "./api.js";

const LONGEST_ARGUMENT = 8000; // characters; Linux refuses one of 128 KiB, so a long body comes from standard input

const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

function command(path, ...options) {
  const header = hasKey() ? ['-H "Authorization: Bearer $UNDULA_API_KEY"'] : [];
  return [`curl ${quote(base + path)}`, ...header, ...options].join(" \\\n  ");
}

export function curl(path, body) {
  const json = JSON.stringify(body);
  return command(path, json.length > LONGEST_ARGUMENT ? `--data-binary @- <<'END'\n${json}\nEND` : `-d ${quote(json)}`);
}

export function curlFile(path, name, fields) {
  const options = Object.entries(fields).map(([field, value]) => `--form-string ${quote(`${field}=${value}`)}`);
  return command(path, ...options, `-F ${quote(`file=@"${name.replace(/["\\]/g, "\\$&")}"`)}`);
}

function literal(value) {
  if (Array.isArray(value)) return `[${value.map(literal).join(",")}]`;
  return value === null ? "None" : value === true ? "True" : JSON.stringify(value);
}

// A call of the client's `method` on `data`.
export function python(method, data, keywords) {
  const key = hasKey() ? ', api_key=os.environ["UNDULA_API_KEY"]' : "";
  const given = Object.entries(keywords).filter(([, value]) => value != null);
  return [
    `${key && "import os\n"}from undula import Client\n`,
    `client = Client(${literal(base)}${key})`,
    `data = ${literal(data)}`,
    `print(client.${method}(data, ${given.map(([name, value]) => `${name}=${literal(value)}`).join(", ")}))`,
  ].join("\n");
}
