/** The little that we read of a chart ourselves. Nothing of it is written to disk. */
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { extract } from "tar-stream";

/** Helm's own limit. */
const MAX_UNPACKED_BYTES = 100 * 1024 * 1024;

export interface ChartFile {
  path: string;
  bytes: Buffer;
}

export const isSchemaFile = (path: string): boolean => /(^|\/)values\.schema\.json$/.test(path);
export const isCrdFile = (path: string): boolean => /^[^/]+\/(charts\/[^/]+\/)*crds\/.*\.(ya?ml|json)$/i.test(path);

export async function filesOf(archive: Uint8Array, isWanted: (path: string) => boolean): Promise<ChartFile[]> {
  const found: ChartFile[] = [];
  const entries = extract();
  entries.end(await unpacked(archive));
  for await (const entry of entries) {
    const { name: path, type } = entry.header;
    if (type === "file" && isWanted(path)) found.push({ path, bytes: await buffer(entry) });
    else entry.resume();
  }
  return found;
}

export function unpacked(archive: Uint8Array): Promise<Buffer> {
  return promisify(gunzip)(archive, { maxOutputLength: MAX_UNPACKED_BYTES });
}
