import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { stdoutOf } from "../../src/playground/child.ts";
import { messageOf } from "../../src/runtime/errors.ts";

const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "clustercontroller", "tools");
const CONDA_CLIENTS = ["micromamba", "mamba", "conda"];

/** Where each program comes from: a pinned package of conda-forge, or the first of these that the machine's apt has. */
const TOOLS = {
  actionlint: { conda: "actionlint=1.7.12" },
  "docker-registry": { debian: ["docker-registry"] },
  nginx: { debian: ["nginx"] },
  // conda-forge's prometheus has no promtool, and Debian 12 has it only as part of prometheus.
  promtool: { debian: ["promtool", "prometheus"] },
  shellcheck: { conda: "shellcheck=0.11.0" },
};

/** The path of a program: the machine's own, or else one put in the user's cache. That needs no root. */
export async function tool(name: keyof typeof TOOLS): Promise<string> {
  const source = TOOLS[name];
  try {
    const own = onPath(name);
    if (own) return own;
    if ("conda" in source) return join(await condaPackage(source.conda), "bin", name);
    const root = await debianPackage(name, source.debian);
    return [join(root, "usr/sbin", name)].find(existsSync) ?? join(root, "usr/bin", name);
  } catch (error) {
    throw new Error(`this needs ${name}; put it on PATH, and try again (${messageOf(error)})`);
  }
}

/** The prefix of a conda-forge package, such as "nodejs=22". Its programs must not mind that the prefix was moved. */
export function condaPackage(spec: string): Promise<string> {
  return cached(spec.replace("=", "-"), async (prefix) => {
    const client = CONDA_CLIENTS.map(onPath).find(Boolean);
    if (!client) throw new Error(`${spec} comes from conda-forge, which takes one of ${CONDA_CLIENTS.join(", ")}`);
    const flags = ["--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
    await stdoutOf([client, "create", ...flags, spec]);
  });
}

/** The root of the first candidate that apt has, which may be several packages. Only unpacked, so it starts no service. */
export function debianPackage(name: string, candidates: string[]): Promise<string> {
  return cached(`${name}-debian`, async (root, work) => {
    await mkdir(join(work, "lists", "partial"), { recursive: true });
    const apt = `apt-get -qq -o Dir::State::lists="$1/lists" -o Dir::Cache="$1"`;
    const download = candidates.map((candidate) => `${apt} download ${candidate}`).join(" || ");
    await stdoutOf(["sh", "-c", `cd "$1" && ${apt} update && { ${download}; }`, "sh", work]);
    for (const archive of (await readdir(work)).filter((file) => file.endsWith(".deb"))) {
      await stdoutOf(["dpkg-deb", "--extract", join(work, archive), root]);
    }
  });
}

/** Callers may race, since a directory appears in the cache only whole. */
export async function cached(name: string, fill: (directory: string, work: string) => Promise<void>): Promise<string> {
  const target = join(CACHE, name);
  if (existsSync(target)) return target;
  await mkdir(CACHE, { recursive: true });
  const work = await mkdtemp(join(CACHE, "partial-"));
  try {
    await fill(join(work, name), work);
    await rename(join(work, name), target).catch((error) => {
      if (!existsSync(target)) throw error;
    });
    return target;
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}

function onPath(program: string): string | undefined {
  // Debian keeps servers in a directory that is not on every user's PATH.
  const directories = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"];
  return directories.map((directory) => join(directory, program)).find(existsSync);
}
