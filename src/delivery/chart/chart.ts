/** A chart that is whole and checked, wherever it came from. */
import { lstat, readFile, realpath } from "node:fs/promises";
import { join, posix, relative, resolve, sep } from "node:path";
import { addArchive, tarOf } from "./archive.ts";
import { addDirectory } from "./directory.ts";
import { ChartFiles, type Dependency, MAX_CHART_FILE_BYTES, quoted } from "./files.ts";

const MAX_DEPTH = 8;

export interface Chart {
  name: string;
  version: string;
  /** Not gzipped, since zlib's output differs between machines and versions. */
  tar: Buffer;
  /** A file for `valuesFiles`. Undefined if there is none. */
  file(path: string): Promise<Buffer | undefined>;
}

export interface DirectoryOptions {
  /** Names the chart in messages. */
  where: string;
  /** No values file or file:// dependency is read outside it, or through a link below it. */
  root: string;
  /** Gives the .tgz of a dependency that is not in charts/. */
  fetchDependency(dependency: Dependency & { repository: string }): Promise<Buffer>;
}

/** From a .tgz or a tar. Throws InvalidSource. */
export async function chartFromArchive(archive: Buffer, where: string): Promise<Chart> {
  const files = new ChartFiles(where);
  await addArchive(files, archive);
  const [missing] = missingFrom(files, "");
  if (missing) files.refuse(`was packed without its dependency ${quoted(missing.name)}`);
  return finish(files, async (path) => {
    const inner = posix.normalize(path);
    if (posix.isAbsolute(inner) || inner.startsWith("../"))
      files.refuse(`cannot have ${quoted(path)}, which is outside it`);
    return files.get(inner);
  });
}

/** Its values files can be read for as long as the directory is there. Throws InvalidSource. */
export async function chartFromDirectory(directory: string, options: DirectoryOptions): Promise<Chart> {
  const files = new ChartFiles(options.where);
  const root = resolve(options.root);
  const realRoot = await realpath(root);
  /** Undefined if nothing is there. */
  const within = async (from: string, path: string): Promise<string | undefined> => {
    const inner = relative(root, resolve(from, path));
    if (inner.split(sep)[0] === "..") files.refuse(`cannot use ${quoted(path)}, which is outside the source`);
    const real = await realpath(join(root, inner)).catch(() => undefined);
    if (real && real !== join(realRoot, inner)) files.refuse(`cannot use ${quoted(path)}, which goes through a link`);
    return real && join(root, inner);
  };

  const add = async (from: string, path: string, folder: string, depth: number): Promise<void> => {
    const place = await within(from, path);
    if (!place || !(await lstat(await realpath(place))).isDirectory())
      return files.refuse(`has no directory ${quoted(path)}`);
    if (depth > MAX_DEPTH) files.refuse(`has dependencies more than ${MAX_DEPTH} deep`);
    await addDirectory(files, place, folder);
    for (const [index, { repository, ...dependency }] of missingFrom(files, folder).entries()) {
      const inner = `${folder}charts/dependency-${index}/`;
      if (!repository) return files.refuse(`lacks its dependency ${quoted(dependency.name)} in charts/`);
      if (repository.startsWith("file://")) await add(place, repository.slice("file://".length), inner, depth + 1);
      else await addArchive(files, await options.fetchDependency({ ...dependency, repository }), inner);
    }
  };
  await add(directory, ".", "", 0);

  return finish(files, async (path) => {
    if (posix.isAbsolute(path)) files.refuse(`cannot use ${quoted(path)}, which is outside the source`);
    const place = await within(directory, path);
    const stats = place ? await lstat(place) : undefined;
    if (!place || !stats?.isFile()) return undefined;
    if (stats.size > MAX_CHART_FILE_BYTES) files.admit(posix.basename(path), stats.size);
    return readFile(place);
  });
}

async function finish(files: ChartFiles, file: Chart["file"]): Promise<Chart> {
  const { name, version, type } = files.metadata();
  if (type === "library") files.refuse("is a library chart, which cannot be installed");
  return { name, version, tar: await tarOf(files), file };
}

/** The dependencies that are not in charts/, each once, at the version that the lock file has. */
function missingFrom(files: ChartFiles, folder: string): Dependency[] {
  const wanted = files.metadata(folder).dependencies ?? files.dependenciesIn(`${folder}requirements.yaml`);
  const present = files.sorted().flatMap(([path]) => {
    const inner = path.startsWith(folder) && /^(charts\/[^/_.][^/]*\/)Chart\.yaml$/.exec(path.slice(folder.length));
    return inner ? [files.metadata(folder + inner[1]).name] : [];
  });
  const locked = ["Chart.lock", "requirements.lock"].flatMap((name) => files.dependenciesIn(folder + name));
  const missing = wanted.flatMap((dependency, index) => {
    if (present.includes(dependency.name)) return [];
    const lock = locked[index];
    const isLocked = lock?.name === dependency.name && lock.repository === dependency.repository;
    return [isLocked ? lock : dependency];
  });
  return [...new Map(missing.map((dependency) => [`${dependency.name} ${dependency.version}`, dependency])).values()];
}
