import type { Signed } from "../identity/signature.ts";
import { LIMITS } from "../tunnel/protocol.ts";

/** A command on its way, with the grants for some of its clusters. Only the signed parts are believed. */
export interface Parcel {
  origin: string;
  run: string;
  certificate: string;
  /** Whoever made the parcel has checked it against the command. */
  digest: string;
  command: string;
  grants: { grant: Signed; clusters: string[] }[];
}

/** Only a command full of characters that JSON must escape twice over can fail this. */
export function fitsInAFrame(text: string): boolean {
  return Buffer.byteLength(JSON.stringify(text)) <= LIMITS.commandBytes;
}
