/** Helm, git, ssh and kustomize for the daemons of the playground and the tests, which look for them on PATH. */
import { mkdir, mkdtemp, rm, symlink } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { codeOf, FatalError, messageOf } from "../runtime/errors.ts";
import { isTooOld, NEEDS, type NeededProgram, versionIn } from "../runtime/program-needs.ts";
import { type BinariesOptions, cacheOf, condaClient, createCondaPrefix, find, pathOf } from "./binaries.ts";
import { run } from "./child.ts";
import { downloadRelease, HELM_VERSION, KUSTOMIZE_VERSION, releaseOfTool } from "./releases.ts";

const CONDA_PACKAGES: Record<NeededProgram, string> = {
  helm: `kubernetes-helm=${HELM_VERSION}`,
  kustomize: `kustomize=${KUSTOMIZE_VERSION}`,
  git: "git",
  ssh: "openssh",
};

/**
 * The path of the machine's own program if that is new enough. Otherwise it is one in the user's cache, alone in its
 * directory, so that the directory can lead a PATH. Callers may race, since it appears there only whole.
 */
export async function findDeliveryProgram(name: NeededProgram, options: BinariesOptions): Promise<string> {
  const { env, platform = process.platform } = options;
  const own = find(name, pathOf(env));
  if (own && (await isNewEnough(name, own, options))) return own;

  const cache = join(cacheOf(env), `${CONDA_PACKAGES[name].replace("=", "-")}-${platform}-${process.arch}`);
  const link = join(cache, "bin", name);
  if (find(name, [dirname(link)])) return link;

  let prefix: string | undefined;
  try {
    await mkdir(dirname(link), { recursive: true });
    // It is never moved, since git holds the path of its prefix.
    prefix = await mkdtemp(join(cache, "files-"));
    await symlink(relative(dirname(link), await install(name, prefix, options)), link);
  } catch (error) {
    if (prefix) await rm(prefix, { recursive: true, force: true });
    options.signal.throwIfAborted();
    if (codeOf(error) === "EEXIST") return link;
    throw new FatalError(
      `could not install ${name}: ${messageOf(error)}\nPut ${name} ${NEEDS[name].oldest} or later on PATH.`,
    );
  }
  return link;
}

/** The directories to put before PATH, so that a daemon finds these programs. */
export function directoriesToAdd(programs: string[], env: NodeJS.ProcessEnv): string[] {
  return programs.filter((path) => path.startsWith(cacheOf(env))).map((path) => dirname(path));
}

async function isNewEnough(name: NeededProgram, path: string, { env, signal }: BinariesOptions): Promise<boolean> {
  const { code, stdout, stderr } = await run([path, ...NEEDS[name].versionArgs], { env, signal });
  const version = versionIn(stdout) ?? versionIn(stderr);
  return code === 0 && !(version && isTooOld(name, version));
}

async function install(name: NeededProgram, dir: string, options: BinariesOptions): Promise<string> {
  const { env, say, signal, platform = process.platform } = options;
  const conda = condaClient(env);
  const mirror = env.CLUSTERCONTROLLER_DOWNLOAD_MIRROR;
  if (conda) {
    say(`Installing ${name} from conda-forge into ${dirname(dir)}. This happens once.`);
    await createCondaPrefix(conda, join(dir, "conda"), [CONDA_PACKAGES[name]], options);
    return join(dir, "conda", "bin", name);
  }
  if (platform !== "linux" || name === "git" || name === "ssh")
    throw new Error("that takes micromamba, mamba or conda");
  say(`Installing ${name} from ${mirror ?? "its maker's releases"} into ${dirname(dir)}. This happens once.`);
  return downloadRelease(releaseOfTool(name), { mirror, dir, signal });
}
