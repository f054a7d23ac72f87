/** A registry's login in a Secret that `kubectl create secret docker-registry` has made. */
import * as z from "zod";
import { jsonOrUndefined } from "../../runtime/parse.ts";
import { decodeText } from "../../runtime/text.ts";
import { InvalidSource } from "../revision/errors.ts";

export const DOCKER_CONFIG_KEY = ".dockerconfigjson";
const DOCKER_HUB = /^(index|registry-1)\.docker\.io\//;

const text = z.string().nullish();
const configSchema = z.object({
  auths: z.record(z.string(), z.object({ username: text, password: text, auth: text })).nullish(),
});

/** `user:password` in base64, of the entry that names this chart most closely. Those for other hosts are never used. */
export function dockerLoginFor(chart: URL, bytes: Buffer, secretName: string): string {
  const where = `${DOCKER_CONFIG_KEY} in the Secret ${secretName}`;
  const config = configSchema.safeParse(jsonOrUndefined(decodeText(bytes, { fatal: false }))).data;
  if (!config) throw new InvalidSource(`${where} is not the JSON of a Docker config`);
  const [closest] = Object.entries(config.auths ?? {})
    .map(([key, login]) => ({ ...login, prefix: prefixOf(key) }))
    .filter(({ prefix }) => prefixOf(chart.href).startsWith(prefix))
    .sort((one, other) => other.prefix.length - one.prefix.length);
  if (!closest) throw new InvalidSource(`${where} has no login for ${chart.host}${chart.pathname}`, "MissingSecret");
  const { username, password, auth } = closest;
  const pair = auth ? Buffer.from(auth, "base64") : password && Buffer.from(`${username ?? ""}:${password}`);
  if (pair) return pair.toString("base64");
  throw new InvalidSource(
    `${where} has no password for ${chart.host}, and no credential helper is run`,
    "MissingSecret",
  );
}

/** As `host/path/`. Docker writes a key with or without a scheme, and with or without the version of its API. */
function prefixOf(key: string): string {
  return key
    .toLowerCase()
    .replace(/^\w+:\/\//, "")
    .replace(/\/*$/, "/")
    .replace(/^([^/]+?)(:443)?\/(v[12]\/$)?/, "$1/")
    .replace(DOCKER_HUB, "docker.io/");
}
