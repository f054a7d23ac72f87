import { timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { digestOf } from "../runtime/digest.ts";

export const NO_ACCESS = "open the whole address that `clustercontroller dashboard` printed, with its token";

/** Loopback is open to every user of the machine, so a browser must show that it was given the printed address. */
export class Access {
  readonly #token: string;

  constructor(token: string) {
    this.#token = token;
  }

  /** The Set-Cookie header to trade for this token, if it is the right one. */
  cookieFor(token: string, headers: IncomingHttpHeaders): string | undefined {
    return this.#isToken(token)
      ? `${cookieName(headers)}=${this.#token}; Path=/; HttpOnly; SameSite=Strict`
      : undefined;
  }

  allows(headers: IncomingHttpHeaders): boolean {
    const prefix = `${cookieName(headers)}=`;
    const cookies = (headers.cookie ?? "").split(";").map((cookie) => cookie.trim());
    return cookies.some((cookie) => cookie.startsWith(prefix) && this.#isToken(cookie.slice(prefix.length)));
  }

  #isToken(text: string): boolean {
    return timingSafeEqual(Buffer.from(digestOf(text)), Buffer.from(digestOf(this.#token)));
  }
}

/** A host's ports share their cookies. This is the port that the browser sees, which through `ssh -L` is not ours. */
function cookieName({ host = "" }: IncomingHttpHeaders): string {
  return `clustercontroller-${/:(\d+)$/.exec(host)?.[1] ?? "80"}`;
}
