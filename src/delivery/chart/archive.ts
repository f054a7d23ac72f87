/** Charts as tar archives. None is ever unpacked to a disk, and Helm is only given those that were made here. */
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { extract, pack } from "tar-stream";
import { codeOf } from "../../runtime/errors.ts";
import { InvalidSource } from "../revision/errors.ts";
import { pacer } from "../revision/pace.ts";
import { MIB } from "../revision/revision.ts";
import { type ChartFiles, MAX_CHART_BYTES, MAX_TAR_BYTES, quoted } from "./files.ts";

const BLOCK_BYTES = 512;
const MAX_DEPTH = 8;
const PACKED_DEPENDENCY = /^(charts\/[^/]+\/)*charts\/[^/_.][^/]*\.tgz$/;

export function isGzipped(bytes: Uint8Array): boolean {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
}

export function isTar(bytes: Buffer): boolean {
  return ["ustar\0", "ustar "].includes(bytes.toString("latin1", 257, 263)) && bytes.subarray(0, 257).includes(0);
}

/** Equal files give equal bytes: they are in order, with no time and no owner. */
export async function tarOf(files: ChartFiles): Promise<Buffer> {
  const { name } = files.metadata();
  const tar = pack();
  for (const [path, bytes] of files.sorted()) tar.entry({ name: `${name}/${path}`, mtime: new Date(0) }, bytes);
  tar.finalize();
  return buffer(tar);
}

/** Adds what a .tgz or a tar holds, under `folder`. A dependency that is packed is unpacked too. */
export async function addArchive(files: ChartFiles, archive: Buffer, folder = ""): Promise<void> {
  if (folder.split("/").length > 2 * MAX_DEPTH + 1) files.refuse(`has dependencies more than ${MAX_DEPTH} deep`);
  const entries = extract();
  const pace = pacer();
  try {
    const tar = isGzipped(archive) ? await promisify(gunzip)(archive, { maxOutputLength: MAX_TAR_BYTES }) : archive;
    files.admitArchive(tar.length);
    entries.end(tar);
    for await (const entry of entries) {
      const { name, type, size = 0 } = entry.header;
      if (type !== "file" && type !== "directory") files.refuse(`has ${quoted(name)}, which is a link or a device`);
      // As in Helm, the first part of a path is the chart's directory, whatever its name.
      const [first, ...parts] = name.split("/").filter((part, index) => part !== "." && (part !== "" || index === 0));
      if (first === "" || first === "..") files.refuse(`has the path ${quoted(name)}, which could leave its directory`);
      const path = folder + parts.join("/");
      if (type === "file" && parts.length > 0) {
        files.admit(path, size);
        await addFile(files, path, await buffer(entry));
      } else entry.resume();
      await pace(size + BLOCK_BYTES);
    }
  } catch (error) {
    if (error instanceof InvalidSource) throw error;
    if (codeOf(error) === "ERR_BUFFER_TOO_LARGE") files.exceed(`${MAX_CHART_BYTES / MIB} MiB, unpacked`);
    files.refuse(folder ? `has a damaged archive for ${quoted(folder)}` : "is no chart archive, or is damaged");
  } finally {
    entries.destroy();
  }
}

/** For a file that has been admitted. */
export async function addFile(files: ChartFiles, path: string, bytes: Buffer): Promise<void> {
  if (PACKED_DEPENDENCY.test(path)) await addArchive(files, bytes, `${path.slice(0, -".tgz".length)}/`);
  else files.set(path, bytes);
}
