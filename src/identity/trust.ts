import { type KeyObject, X509Certificate } from "node:crypto";
import { keyFingerprint } from "./fingerprint.ts";
import { type Member, subjectOf } from "./member.ts";
import { isSignedBy, type Purpose, type Signed } from "./signature.ts";

/** A certificate or signature does not hold. */
export class Untrusted extends Error {}

/**
 * Checks what claims to come from this fleet. Certificates are DER in base64. Nothing here reads the time:
 * a site's clock may be wrong, so callers judge expiry by the beacon.
 */
export interface Trust {
  readonly caCertificate: string;
  identify(certificate: string): Member;
  /** Who signed it. */
  verify(purpose: Purpose, signed: Signed, certificate: string): Member;
  /** For what the root signs with the CA's own key. */
  verifyRoot(purpose: Purpose, signed: Signed): void;
}

/** Enough for the origins above a cluster. The root sees each member's certificate once, and keeps none. */
const CACHED_CERTIFICATES = 16;

interface Holder {
  member: Member;
  publicKey: KeyObject;
}

export class FleetTrust implements Trust {
  readonly caCertificate: string;
  readonly fingerprint: string;
  readonly #caKey: KeyObject;
  readonly #holders = new Map<string, Holder>();

  constructor(caCertificate: string) {
    this.caCertificate = caCertificate;
    this.#caKey = parseCertificate(caCertificate).publicKey;
    this.fingerprint = keyFingerprint(this.#caKey);
  }

  identify(certificate: string): Member {
    return this.#holder(certificate).member;
  }

  verify(purpose: Purpose, signed: Signed, certificate: string): Member {
    const { member, publicKey } = this.#holder(certificate);
    if (!isSignedBy(publicKey, purpose, signed)) {
      throw new Untrusted(`the ${purpose} was forged or altered: it does not bear the signature of ${member.name}`);
    }
    return member;
  }

  verifyRoot(purpose: Purpose, signed: Signed): void {
    if (!isSignedBy(this.#caKey, purpose, signed)) {
      throw new Untrusted(`the ${purpose} was forged or altered: it does not bear the signature of the root`);
    }
  }

  #holder(certificate: string): Holder {
    const holder = this.#holders.get(certificate) ?? this.#check(certificate);
    this.#holders.delete(certificate);
    this.#holders.set(certificate, holder);
    const [oldest] = this.#holders.keys();
    if (oldest !== undefined && this.#holders.size > CACHED_CERTIFICATES) this.#holders.delete(oldest);
    return holder;
  }

  #check(certificate: string): Holder {
    const x509 = parseCertificate(certificate);
    if (!x509.verify(this.#caKey)) throw new Untrusted("the certificate was issued by another fleet's CA");
    const names = x509.subjectAltName?.split(", ") ?? [];
    const subject = subjectOf(names.filter((name) => name.startsWith("URI:")).map((name) => name.slice(4)));
    if (!subject) throw new Untrusted("the certificate does not name a cluster and its home path");
    const { publicKey } = x509;
    const member = {
      ...subject,
      key: keyFingerprint(publicKey),
      issuedAtMs: Date.parse(x509.validFrom),
      expiresAtMs: Date.parse(x509.validTo),
    };
    return { member, publicKey };
  }
}

export function certificatePem(certificate: string): string {
  return parseCertificate(certificate).toString();
}

function parseCertificate(certificate: string): X509Certificate {
  try {
    return new X509Certificate(Buffer.from(certificate, "base64"));
  } catch {
    throw new Untrusted("the certificate is not X.509");
  }
}
