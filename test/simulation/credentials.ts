import { ROOT } from "../../src/api/cluster.ts";
import type { HomePath, Member } from "../../src/identity/member.ts";
import type { Signer } from "../../src/identity/signature.ts";
import { type Trust, Untrusted } from "../../src/identity/trust.ts";
import { digestOf } from "../../src/runtime/digest.ts";
import { START_MS } from "./timeline.ts";

// No one forges anything here, so a signature is only a digest, and a certificate is its member as JSON.

const YEAR_MS = 365 * 86_400_000;

export function certificateFor(path: HomePath, issuedAtMs: number): string {
  const name = path.at(-1);
  const joinedAtMs = name === ROOT ? 0 : START_MS - YEAR_MS;
  const member: Member = { name, path, key: name, joinedAtMs, issuedAtMs, expiresAtMs: issuedAtMs + YEAR_MS };
  return btoa(JSON.stringify(member));
}

export function signerFor(key: string): Signer {
  return (purpose, value) => {
    const payload = JSON.stringify(value);
    return { payload, signature: digestOf(key + purpose + payload) };
  };
}

function check(key, purpose, { payload, signature }) {
  if (signature !== digestOf(key + purpose + payload)) throw new Untrusted(`${key} did not sign the ${purpose}`);
}

export const trust: Trust = {
  identify: (certificate) => JSON.parse(atob(certificate)),
  verify(purpose, signed, certificate) {
    const member = trust.identify(certificate);
    check(member.key, purpose, signed);
    return member;
  },
  verifyRoot: (purpose, signed) => check(ROOT, purpose, signed),
};
