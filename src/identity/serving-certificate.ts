import { createPrivateKey, createPublicKey, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { OWN_LABEL, type Secret, secretData, secretText } from "../api/core.ts";
import { isConflict } from "../kube/errors.ts";
import type { Objects } from "../kube/objects.ts";
import { generateKey, keyPem } from "./signature.ts";

const DAY_MS = 86_400_000;
const LIFETIME_MS = 365 * DAY_MS;
const RENEW_WITHIN_MS = 120 * DAY_MS;
/** Clients judge it by their own clocks. */
const BACKDATE_MS = DAY_MS;
const MAX_WRITE_ATTEMPTS = 3;

/** All in PEM. */
interface ServingCertificate {
  cert: string;
  key: string;
  /** What clients should trust. It outlasts every renewal and change of address. */
  ca: string;
}

interface ServingRequest {
  secretName: string;
  /** DNS names and IP addresses. */
  hosts: readonly string[];
  nowMs: number;
}

/**
 * A certificate for an HTTPS server of the daemon, from a CA that signs nothing else. Both are kept in a Secret, by
 * compare-and-swap, so that replicas and restarts share them. Call it again from time to time, and it renews.
 */
export async function ensureServingCertificate(
  secrets: Objects<Secret>,
  request: ServingRequest,
): Promise<ServingCertificate> {
  for (let attempt = 1; ; attempt++) {
    const stored = await secrets.get(request.secretName);
    if (stored && stored.metadata.labels?.[OWN_LABEL] !== "serving") {
      throw new Error(`Secret ${request.secretName} is not the daemon's own; give that one another name`);
    }
    if (stored && isUsable(certificateIn(stored), request)) return certificateIn(stored);
    try {
      const data = await issue(stored, request);
      const metadata = { name: request.secretName, labels: { [OWN_LABEL]: "serving" } };
      return certificateIn(
        await (stored
          ? secrets.update({ ...stored, data })
          : secrets.create({ metadata, type: "kubernetes.io/tls", data })),
      );
    } catch (error) {
      if (!isConflict(error) || attempt === MAX_WRITE_ATTEMPTS) throw error;
    }
  }
}

function certificateIn(secret: Secret): ServingCertificate {
  const text = (key: string): string => secretText(secret, key) ?? "";
  return { cert: text("tls.crt"), key: text("tls.key"), ca: text("ca.crt") };
}

function isUsable({ cert, key, ca }: ServingCertificate, { hosts, nowMs }: ServingRequest): boolean {
  try {
    const certificate = new X509Certificate(cert);
    return (
      certificate.checkPrivateKey(createPrivateKey(key)) &&
      certificate.verify(new X509Certificate(ca).publicKey) &&
      Date.parse(certificate.validFrom) <= nowMs &&
      Date.parse(certificate.validTo) - nowMs > RENEW_WITHIN_MS &&
      hosts.every((host) => (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)))
    );
  } catch {
    return false;
  }
}

async function issue(
  stored: Secret | undefined,
  { secretName, hosts, nowMs }: ServingRequest,
): Promise<Record<string, string>> {
  // The certificate library is large, and most starts need nothing issued.
  const { Authority } = await import("./authority.ts");
  const fromMs = nowMs - BACKDATE_MS;
  const ca = stored
    ? { certificate: secretText(stored, "ca.crt") ?? "", privateKey: secretText(stored, "ca.key") ?? "" }
    : await Authority.generate(fromMs, `${secretName} CA`);
  const authority = await Authority.open(ca).catch(() => {
    throw new Error(
      `Secret ${secretName} holds no usable CA in ca.crt and ca.key; restore it, or delete it for a new one`,
    );
  });
  const key = generateKey();
  return secretData({
    "tls.crt": await authority.issueForServer(hosts, createPublicKey(key), fromMs, LIFETIME_MS),
    "tls.key": keyPem(key),
    "ca.crt": ca.certificate,
    "ca.key": ca.privateKey,
  });
}
