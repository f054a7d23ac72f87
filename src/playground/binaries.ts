import { accessSync, constants, existsSync, statSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { FatalError, messageOf, UsageError } from "../runtime/errors.ts";
import { stdoutOf } from "./child.ts";
import { downloadRelease, type Program, releaseOf } from "./releases.ts";

const DEFAULT_KUBERNETES_VERSION = "1.34.3";
const CONDA_CLIENTS = ["micromamba", "mamba", "conda"];

export interface BinariesOptions {
  env: NodeJS.ProcessEnv;
  /** Tells the user why the first run takes longer. */
  say: (line: string) => void;
  signal: AbortSignal;
  platform?: NodeJS.Platform;
}

/**
 * The path of each program: from KUBEBUILDER_ASSETS, from PATH if that completes the set, or else from the user's
 * cache, which is filled on first use. Callers may race, since a program appears in the cache only whole.
 */
export async function findBinaries<P extends Program>(
  programs: readonly P[],
  options: BinariesOptions,
): Promise<Record<P, string>> {
  const { env, platform = process.platform } = options;
  if (platform === "win32") throw new FatalError("kube-apiserver does not run on Windows; run this inside WSL 2");
  const askedVersion = env.CLUSTERCONTROLLER_KUBERNETES_VERSION;
  const version = parseVersion(askedVersion || DEFAULT_KUBERNETES_VERSION);
  const cache = join(cacheOf(env), `kubernetes-${version}-${platform}-${process.arch}`);
  const assets = env.KUBEBUILDER_ASSETS ? [env.KUBEBUILDER_ASSETS] : [];
  const path = pathOf(env);
  const cached = [...assets, join(cache, "conda", "bin"), join(cache, "bin")];

  // Whoever asks for a version does not mean the one that happens to be on PATH.
  const found = (askedVersion ? undefined : findAll(programs, [...assets, ...path])) ?? findAll(programs, cached);
  if (found) return found;

  const missing = programs.filter((program) => !find(program, cached));
  const mirror = env.CLUSTERCONTROLLER_DOWNLOAD_MIRROR;
  const conda = condaClient(env);
  if (!conda && platform !== "linux") {
    throw new FatalError(
      `Kubernetes publishes no kube-apiserver for ${platform}; install micromamba, which gets one from conda-forge, ` +
        `or set KUBEBUILDER_ASSETS to a directory with ${programs.join(", ")} (see "setup-envtest use -p path")`,
    );
  }

  const source = conda ? "conda-forge" : (mirror ?? "their makers' releases");
  options.say(`Installing etcd and Kubernetes ${version} from ${source} into ${cache}. This happens once.`);
  let staging: string | undefined;
  try {
    await mkdir(join(cache, "bin"), { recursive: true });
    staging = await mkdtemp(join(cache, "partial-"));
    if (conda) {
      await installWithConda(conda, version, staging, join(cache, "conda"), options);
    } else {
      for (const program of missing) {
        const file = await downloadRelease(releaseOf(program, version), {
          mirror,
          dir: staging,
          signal: options.signal,
        });
        await rename(file, join(cache, "bin", program));
      }
    }
  } catch (error) {
    options.signal.throwIfAborted();
    throw new FatalError(
      `could not install from ${source}: ${messageOf(error)}\n` +
        `To use programs of your own, put ${programs.join(", ")} on PATH or in the directory KUBEBUILDER_ASSETS.`,
    );
  } finally {
    if (staging) await rm(staging, { recursive: true, force: true });
  }

  const installed = findAll(programs, cached);
  if (!installed) throw new FatalError(`${cache} lacks one of ${missing.join(", ")}; delete it and try again`);
  return installed;
}

async function installWithConda(
  conda: string,
  version: string,
  staging: string,
  target: string,
  options: BinariesOptions,
): Promise<void> {
  const prefix = join(staging, "conda");
  const packages = [`kubernetes-server=${version}`, `kubernetes-client=${version}`, "etcd"];
  await createCondaPrefix(conda, prefix, packages, options);
  // These programs hold no path to their prefix, so it can move. It is there already if another caller was faster.
  await rename(prefix, target).catch((error: unknown) => {
    if (!existsSync(target)) throw error;
  });
}

export async function createCondaPrefix(
  conda: string,
  prefix: string,
  packages: string[],
  { env, signal }: BinariesOptions,
): Promise<void> {
  const flags = ["--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
  await stdoutOf([conda, "create", ...flags, ...packages], { env, signal });
}

/** Whoever names a mirror wants nothing from elsewhere. */
export function condaClient(env: NodeJS.ProcessEnv): string | undefined {
  if (env.CLUSTERCONTROLLER_DOWNLOAD_MIRROR) return undefined;
  return CONDA_CLIENTS.map((client) => find(client, pathOf(env))).find(Boolean);
}

export function cacheOf(env: NodeJS.ProcessEnv): string {
  return resolve(env.XDG_CACHE_HOME || join(env.HOME || homedir(), ".cache"), "clustercontroller");
}

export function pathOf(env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? "").split(delimiter).filter(Boolean);
}

function parseVersion(text: string): string {
  const version = /^v?(\d+\.\d+\.\d+)$/.exec(text)?.[1];
  if (version) return version;
  throw new UsageError(
    `CLUSTERCONTROLLER_KUBERNETES_VERSION ${JSON.stringify(text)} is not a full version; try "${DEFAULT_KUBERNETES_VERSION}"`,
  );
}

function findAll<P extends Program>(programs: readonly P[], dirs: string[]): Record<P, string> | undefined {
  const entries = programs.map((program) => [program, find(program, dirs)]);
  return entries.every(([, path]) => path) ? Object.fromEntries(entries) : undefined;
}

export function find(program: string, dirs: string[]): string | undefined {
  return dirs.map((dir) => resolve(dir, program)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
