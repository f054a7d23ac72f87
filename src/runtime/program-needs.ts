/** The programs that deliveries run, and how new each must be. */
export const NEEDS = {
  helm: { oldest: "4.0", versionArgs: ["version", "--short"] },
  git: { oldest: "2.32", versionArgs: ["--version"] },
  ssh: { oldest: "7.6", versionArgs: ["-V"] },
  kustomize: { oldest: "5.0", versionArgs: ["version"] },
} as const;

export type NeededProgram = keyof typeof NEEDS;
export const NEEDED_PROGRAMS = Object.keys(NEEDS) as NeededProgram[];

export function isNeeded(name: string): name is NeededProgram {
  return Object.hasOwn(NEEDS, name);
}

/** The first version in what a program says of itself. One that was built from source may name none. */
export function versionIn(said: string): string | undefined {
  return /\d+\.\d+(?:\.\d+)?/.exec(said)?.[0];
}

export function isTooOld(name: NeededProgram, version: string): boolean {
  return version.localeCompare(NEEDS[name].oldest, "en", { numeric: true }) < 0;
}
