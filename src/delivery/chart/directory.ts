/** Reads a chart from a directory, as `helm package` would, but follows no symbolic link. */
import { lstat, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { addFile } from "./archive.ts";
import { type ChartFiles, quoted } from "./files.ts";
import { ignoresOf } from "./ignore.ts";

const IGNORE_FILE = ".helmignore";

export async function addDirectory(files: ChartFiles, directory: string, folder = ""): Promise<void> {
  const read = async (path: string): Promise<Buffer> => {
    const stats = await lstat(join(directory, path));
    if (!stats.isFile()) files.refuse(`has ${quoted(folder + path)}, which is a link or a device; copy the file there`);
    files.admit(folder + path, stats.size);
    return readFile(join(directory, path));
  };
  const names = await readdir(directory);
  if (!names.includes("Chart.yaml")) files.refuse(`has no ${folder}Chart.yaml`);
  const ignores = ignoresOf(names.includes(IGNORE_FILE) ? String(await read(IGNORE_FILE)) : "", files);

  const walk = async (inner: string): Promise<void> => {
    for (const entry of await readdir(join(directory, inner), { withFileTypes: true })) {
      const path = inner + entry.name;
      if (ignores(path, entry.isDirectory())) continue;
      if (entry.isDirectory()) {
        files.admit(folder + path, 0);
        await walk(`${path}/`);
      } else await addFile(files, folder + path, await read(path));
    }
  };
  await walk("");
}
