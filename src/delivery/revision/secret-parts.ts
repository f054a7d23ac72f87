/** Bytes that may be too many for one Secret. */
import { digestOf } from "../../runtime/digest.ts";

/** A Secret holds 1 MiB. */
const PART_BYTES = 960 * 1024;
export const PART_KEY = "part";

/** Each in base64. */
export function* secretPartsOf(bytes: Buffer, partBytes = PART_BYTES): Generator<string> {
  for (let start = 0; start < bytes.length; start += partBytes) {
    yield bytes.toString("base64", start, start + partBytes);
  }
}

/** A Delivery's name, short enough for a label's value or a part of a Secret's name. */
export function shortNameOf(name: string): string {
  return name.length <= 63 ? name : `${name.slice(0, 46).replace(/[-.]+$/, "")}-${digestOf(name).slice(0, 16)}`;
}
