/** The files of one commit, on the disk. No link in it leads outside. */
import { readlink, realpath, rm, stat, symlink } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { InvalidSource } from "../revision/errors.ts";
import { shown } from "./git-address.ts";
import type { Tree } from "./repository.ts";

export interface Checkout {
  /** A real path. */
  root: string;
  commit: string;
  submodules: string[];
  /** The links that led outside, and now lead nowhere. One that no delivery uses does no harm. */
  escapes: string[];
}

export async function confine(root: string, { commit, links, submodules }: Tree): Promise<Checkout> {
  const escapes: string[] = [];
  for (const link of links) {
    const path = join(root, link);
    const target = await readlink(path).catch(() => "");
    const real = await realpath(path).catch(() => root);
    if (isAbsolute(target) || !isInside(root, resolve(dirname(path), target)) || !isInside(root, real))
      escapes.push(link);
  }
  // Only now, since one link may lead through another. A reader would miss one that was gone, but fails on a loop.
  for (const link of escapes) {
    await rm(join(root, link));
    await symlink(basename(link), join(root, link));
  }
  return { root, commit, submodules, escapes };
}

export function isInside(directory: string, path: string): boolean {
  return relative(directory, path).split("/")[0] !== "..";
}

/** The real path of what a Delivery names. */
export async function locate(checkout: Checkout, path: string): Promise<string> {
  const named = join(checkout.root, path);
  refuseEscapes(checkout, named);
  const real = await realpath(named).catch(() => undefined);
  if (real) refuseEscapes(checkout, real);
  else refuseSubmodules(checkout, named);
  if (!real) throw new InvalidSource(`the repository has no ${shown(path)}`);
  return real;
}

export function refuseEscapes({ root, escapes }: Checkout, place: string): void {
  const link = escapes.find((each) => overlaps(join(root, each), place));
  if (link) throw new InvalidSource(`${shown(link)} is a symbolic link that leaves the repository`);
}

/** Its objects would be missed in silence. */
export function refuseSubmodules({ root, submodules }: Checkout, place: string): void {
  const submodule = submodules.find((each) => overlaps(join(root, each), place));
  if (submodule) throw new InvalidSource(`${shown(submodule)} is a submodule, and those are not fetched`);
}

function overlaps(a: string, b: string): boolean {
  return isInside(a, b) || isInside(b, a);
}

export async function isFile(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isFile() ?? false;
}
