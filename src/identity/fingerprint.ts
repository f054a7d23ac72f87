import { type KeyObject, X509Certificate } from "node:crypto";
import { digestOf } from "../runtime/digest.ts";

/** The ConfigMap, in the root daemon's namespace, whose `ca.crt` is the fleet's CA certificate in PEM. */
export const CA_CONFIG_MAP = "clustercontroller-ca";

/** Names a key: the SHA-256 of its SubjectPublicKeyInfo, in hex. */
export function keyFingerprint(publicKey: KeyObject): string {
  return digestOf(publicKey.export({ type: "spki", format: "der" }));
}

/** Names a fleet. It is taken over the CA's key, so it outlives a renewal of the CA's certificate. */
export function caFingerprint(certificate: string | Buffer): string {
  return keyFingerprint(new X509Certificate(certificate).publicKey);
}
