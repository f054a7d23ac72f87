import { X509Certificate } from "node:crypto";
import { type Secret, secretBytes } from "../../api/core.ts";
import { decodePem } from "../../runtime/text.ts";
import { InvalidSource } from "../revision/errors.ts";
import { lineIn, readSecret, type SourceSecrets } from "../revision/source-secrets.ts";
import { DOCKER_CONFIG_KEY, dockerLoginFor } from "./docker-config.ts";

export interface Login {
  /** The value of an Authorization header. */
  basic?: string | undefined;
  /** Trusted beside the system's. */
  ca?: string | undefined;
  /** Another host than the registry that may be sent the password, for a token. */
  loginHost?: string | undefined;
}

/** `chart` is the repository's URL and then the chart's name. */
export async function readLogin(secrets: SourceSecrets, name: string, chart: URL): Promise<Login> {
  const secret = await readSecret(secrets, name);
  const pair = pairIn(secret, chart);
  const caBytes = secretBytes(secret, "ca.crt");
  if (!pair && !caBytes) throw lacking(secret);
  const ca = caBytes && decodePem(caBytes);
  if (ca !== undefined && !isCertificate(ca)) {
    throw new InvalidSource(`ca.crt in the Secret ${name} is no certificate in PEM`);
  }
  return { basic: pair && `Basic ${pair}`, ca, loginHost: lineIn(secret, "loginHost") };
}

/** `user:password` in base64. Either may be empty, for a server that takes a token as the other. */
function pairIn(secret: Secret, chart: URL): string | undefined {
  const keys = ["username", "password"].filter((key) => secretBytes(secret, key));
  if (keys.length === 1) throw lacking(secret);
  if (keys.length === 2) return Buffer.from(keys.map((key) => lineIn(secret, key) ?? "").join(":")).toString("base64");
  const config = secretBytes(secret, DOCKER_CONFIG_KEY);
  return config && dockerLoginFor(chart, config, secret.metadata.name);
}

function lacking({ metadata }: Secret): InvalidSource {
  const keys = `username and password, ${DOCKER_CONFIG_KEY}, or ca.crt`;
  return new InvalidSource(`the Secret ${metadata.name} needs the keys ${keys}`, "MissingSecret");
}

function isCertificate(pem: string): boolean {
  try {
    return new X509Certificate(pem).raw.length > 0;
  } catch {
    return false;
  }
}
