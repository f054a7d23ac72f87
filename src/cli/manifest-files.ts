import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { type Manifest, ManifestError, parseManifests } from "../api/manifests.ts";
import { UsageError } from "../runtime/errors.ts";
import { decodeText, EncodingError } from "../runtime/text.ts";
import { inputName, MIB, readInput, STDIN, unreadable } from "./input.ts";

const EXTENSION = /\.(json|yaml|yml)$/;
const MAX_INPUT_BYTES = 32 * MIB;

/** The objects in files, directories and stdin, in kubectl's order. One bad file refuses them all. */
export async function readManifests(paths: readonly string[], recursive: boolean): Promise<Manifest[]> {
  const files = await readFiles(paths, recursive, MAX_INPUT_BYTES);
  const manifests = files.flatMap(objectsIn);
  if (manifests.length === 0) throw new UsageError(`there is no object in ${paths.join(", ")}`);
  return manifests;
}

export interface TextFile {
  /** As messages name it. */
  path: string;
  text: string;
}

/** The text of what `-f` names, in kubectl's order. */
export async function readFiles(paths: readonly string[], recursive: boolean, maxBytes: number): Promise<TextFile[]> {
  if (paths.filter((path) => path === STDIN).length > 1) throw new UsageError("-f - can be given only once");
  const files: string[] = [];
  for (const path of paths) files.push(...(await filesAt(path, recursive)));

  const read: TextFile[] = [];
  let totalBytes = 0;
  for (const file of files) {
    const path = inputName(file);
    const bytes = await readInput(file, maxBytes);
    totalBytes += bytes.length;
    if (totalBytes > maxBytes)
      throw new UsageError(`with ${path}, the input is over the limit of ${maxBytes / MIB} MiB`);
    const text = textOf(bytes, path);
    // An empty pipe usually means that the program before it failed, so the other files are not the whole change.
    if (file === STDIN && !hasObject({ path, text })) throw new UsageError("there is no object in stdin");
    read.push({ path, text });
  }
  return read;
}

export function textOf(bytes: Uint8Array, path: string): string {
  try {
    return decodeText(bytes);
  } catch (error) {
    throw error instanceof EncodingError ? new UsageError(`${path}, ${error.message}`) : error;
  }
}

/** A long text is parsed once, by whoever wants its objects. */
function hasObject(file: TextFile): boolean {
  return file.text.length > MIB || objectsIn(file).length > 0;
}

function objectsIn({ path, text }: TextFile): Manifest[] {
  try {
    return parseManifests(text, path);
  } catch (error) {
    throw error instanceof ManifestError ? new UsageError(error.message) : error;
  }
}

async function filesAt(path: string, recursive: boolean): Promise<string[]> {
  if (path === STDIN) return [path];
  if (path === "") throw new UsageError("-f is empty; give it a file, a directory or -");
  if (/^https?:\/\//i.test(path)) throw new UsageError("-f takes no URL; download it, or pipe it to -f -");
  let files: string[];
  try {
    if (!(await stat(path)).isDirectory()) return [path];
    files = await filesIn(path, recursive);
  } catch (error) {
    throw unreadable(path, error);
  }
  if (files.length > 0) return files;
  throw new UsageError(`${path} has no .json, .yaml or .yml file${recursive ? "" : "; -R reads its subdirectories"}`);
}

/** In the order of their names' bytes. A link to a directory is not followed, so there are no cycles. */
async function filesIn(directory: string, recursive: boolean): Promise<string[]> {
  const entries = await readdir(directory, { withFileTypes: true });
  const files: string[] = [];
  for (const entry of entries.sort((a, b) => Buffer.compare(Buffer.from(a.name), Buffer.from(b.name)))) {
    const path = join(directory, entry.name);
    if (!entry.isDirectory() && EXTENSION.test(entry.name)) files.push(path);
    if (entry.isDirectory() && recursive) files.push(...(await filesIn(path, recursive)));
  }
  return files;
}
