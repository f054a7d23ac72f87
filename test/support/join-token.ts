import { DEFAULT_NAMESPACE, secrets } from "../../src/api/core.ts";
import { formatToken, newToken, tokenSecret, tokenVerifier } from "../../src/identity/token.ts";
import type { KubeClient } from "../../src/kube/client.ts";

/** Does what `token create --ttl 0` does, without the cost of a process. */
export async function mintToken(client: KubeClient, caFingerprint: string, { uses = 1, labels = {} } = {}) {
  const token = newToken(caFingerprint);
  const record = { version: 1 as const, id: token.id, verifier: tokenVerifier(token), uses, usedBy: [], labels };
  await client.resource(secrets, DEFAULT_NAMESPACE).create(tokenSecret(record, DEFAULT_NAMESPACE));
  return formatToken(token);
}
