import { createHmac, randomBytes } from "node:crypto";
import * as z from "zod";
import { clusterName } from "../api/cluster.ts";
import { OWN_LABEL, type Secret, secretData, secretText } from "../api/core.ts";
import { digestOf } from "../runtime/digest.ts";
import { UsageError } from "../runtime/errors.ts";

/** What a new cluster is given. The fingerprint lets it check the fleet, and the secret lets the root check it. */
export interface JoinToken {
  id: string;
  secret: string;
  caFingerprint: string;
}

export const TOKEN_ID = /^[0-9a-f]{12}$/;
const TOKEN = /^cc1\.([0-9a-f]{12})\.([0-9a-f]{32})\.([0-9a-f]{64})$/;

/** A cluster's key is remembered for each use, and they must all fit in the token's Secret. */
export const MAX_TOKEN_USES = 12_000;

export function newToken(caFingerprint: string): JoinToken {
  return { id: randomBytes(6).toString("hex"), secret: randomBytes(16).toString("hex"), caFingerprint };
}

export function formatToken({ id, secret, caFingerprint }: JoinToken): string {
  return `cc1.${id}.${secret}.${caFingerprint}`;
}

export function parseToken(text: string): JoinToken {
  const [, id, secret, caFingerprint] = TOKEN.exec(text.trim()) ?? [];
  if (!id || !secret || !caFingerprint) {
    throw new UsageError(
      "the join token is malformed; pass the whole line that `clustercontroller token create` prints",
    );
  }
  return { id, secret, caFingerprint };
}

/** What the root keeps in place of the secret. */
export function tokenVerifier(token: JoinToken): string {
  return digestOf(token.secret);
}

/** Proves the token for one join request, so that the daemons that carry it can neither alter nor reuse it. */
export function tokenProof(verifier: string, request: string): string {
  return createHmac("sha256", verifier).update(request).digest("base64url");
}

const tokenRecordSchema = z.object({
  version: z.literal(1),
  id: z.string().regex(TOKEN_ID),
  verifier: z.string(),
  /** RFC 3339. Absent on a token that never expires. */
  expiresAt: z.iso.datetime().optional(),
  uses: z.int().min(1).max(MAX_TOKEN_USES),
  /** A digest of the name and key of each cluster that joined with it. */
  usedBy: z.array(z.string()),
  labels: z.record(z.string(), z.string()),
  /** A selector for the names that it may take. */
  cluster: z.string().optional(),
  parent: clusterName.optional(),
  replace: clusterName.optional(),
});
export type TokenRecord = z.infer<typeof tokenRecordSchema>;

export const TOKEN_SELECTOR = `${OWN_LABEL}=token`;

export function tokenSecretName(id: string): string {
  return `clustercontroller-token-${id}`;
}

export function tokenSecret(record: TokenRecord, namespace: string): Secret {
  return {
    metadata: { name: tokenSecretName(record.id), namespace, labels: { [OWN_LABEL]: "token" } },
    type: "clustercontroller.io/join-token",
    data: secretData({ token: JSON.stringify(record) }),
  };
}

/** The record in a token's Secret, or undefined if it is damaged or of a later version. */
export function readTokenSecret(secret: Secret): TokenRecord | undefined {
  try {
    return tokenRecordSchema.parse(JSON.parse(secretText(secret, "token") ?? ""));
  } catch {
    return undefined;
  }
}
