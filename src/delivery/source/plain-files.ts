import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { join, relative } from "node:path";
import { decodeText, EncodingError } from "../../runtime/text.ts";
import { InvalidSource } from "../revision/errors.ts";
import { MAX_SOURCE_BYTES, type SourceFile } from "../revision/objects.ts";
import { MIB } from "../revision/revision.ts";
import { type Checkout, refuseEscapes, refuseSubmodules } from "./checkout.ts";
import { printable, shown } from "./git-address.ts";
import { KUSTOMIZATIONS } from "./kustomization.ts";

const EXTENSION = /\.(json|yaml|yml)$/;

/** One file, or those of a directory and all below it, in the order of their names. Hidden ones are left out. */
export async function plainFilesAt(checkout: Checkout, start: string): Promise<SourceFile[]> {
  const files: SourceFile[] = [];
  const seen = new Set<string>();
  let bytes = 0;
  const visit = async (place: string): Promise<void> => {
    const path = printable(relative(checkout.root, place));
    const isWanted = place === start || EXTENSION.test(place);
    const real = await realpath(place).catch(() => undefined);
    if (!real && isWanted) throw new InvalidSource(`${shown(path)} leads to nothing`);
    if (!real || seen.has(real)) return;
    const stats = await stat(real);
    if (!stats.isDirectory() && !isWanted) return;
    seen.add(real);
    if (stats.isDirectory()) {
      refuseEscapes(checkout, real);
      refuseSubmodules(checkout, real);
      for (const name of await namesIn(real, path)) await visit(join(real, name));
      return;
    }
    bytes += stats.size;
    if (bytes > MAX_SOURCE_BYTES) {
      throw new InvalidSource(
        `with ${path}, the files are over the limit of ${MAX_SOURCE_BYTES / MIB} MiB`,
        "TooLarge",
      );
    }
    files.push({ path, text: textOf(await readFile(real), path) });
  };
  await visit(start);
  return files;
}

async function namesIn(directory: string, path: string): Promise<string[]> {
  const names = (await readdir(directory)).filter((name) => !name.startsWith(".")).sort();
  const recipe = names.find((name) => name === "Chart.yaml" || KUSTOMIZATIONS.includes(name));
  if (recipe) throw new InvalidSource(`${shown(path)} has a ${recipe}, so it is no plain files; make it the path`);
  return names;
}

function textOf(bytes: Uint8Array, path: string): string {
  try {
    return decodeText(bytes);
  } catch (error) {
    throw error instanceof EncodingError ? new InvalidSource(`${path}, ${error.message}`) : error;
  }
}
