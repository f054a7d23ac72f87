import { DEFAULT_NAMESPACE, secrets } from "../../src/api/core.ts";
import { formatToken, newToken, type TokenRecord, tokenSecret, tokenVerifier } from "../../src/identity/token.ts";
import type { KubeClient } from "../../src/kube/client.ts";

/** Does what `token create` does, without the cost of a process. */
export async function mintToken(client: KubeClient, caFingerprint: string, terms: Partial<TokenRecord> = {}) {
  const token = newToken(caFingerprint);
  const record = {
    version: 1 as const,
    id: token.id,
    verifier: tokenVerifier(token),
    uses: 1,
    usedBy: [],
    labels: {},
    ...terms,
  };
  await client.resource(secrets, DEFAULT_NAMESPACE).create(tokenSecret(record, DEFAULT_NAMESPACE));
  return formatToken(token);
}
