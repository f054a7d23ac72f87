/** A chart's .helmignore, as Helm reads it. */
import { Minimatch } from "minimatch";
import { type ChartFiles, quoted } from "./files.ts";

const MAX_RULES = 1000;
/** Matching takes time that grows with the power of their number. */
const MAX_STARS = 4;
/** Helm's own, and a repository's history, which may hold its password. */
const ALWAYS = ["templates/.?*", ".git"];
/** Go's filepath.Match has only *, ? and []. */
const LIKE_GO = { dot: true, nobrace: true, noext: true, noglobstar: true, nonegate: true, nocomment: true };

export type Ignores = (path: string, isDirectory: boolean) => boolean;

export function ignoresOf(text: string, files: ChartFiles): Ignores {
  const lines = text.split("\n").map((line) => line.trim());
  const written = lines.filter((line) => line !== "" && !line.startsWith("#"));
  if (written.length > MAX_RULES) files.exceed(`${MAX_RULES} rules in .helmignore`);
  const rules = [...written, ...ALWAYS].map((line): Ignores => {
    if (line.includes("**")) files.refuse(`has ${quoted(line)} in .helmignore, and Helm takes no **`);
    if (line.length > 1024 || line.split("*").length > MAX_STARS + 1) {
      files.exceed(`${MAX_STARS} stars or 1024 characters in a rule of .helmignore`);
    }
    const pattern = line.replace(/^!/, "").replace(/\/$/, "");
    const glob = new Minimatch(pattern.replace(/^\//, ""), LIKE_GO);
    return (path, isDirectory) => {
      const subject = pattern.includes("/") ? path : path.slice(path.lastIndexOf("/") + 1);
      const matches = (isDirectory || !line.endsWith("/")) && glob.match(subject);
      // Unlike git's, Helm's ! ignores all that does not match.
      return line.startsWith("!") ? !matches : matches;
    };
  });
  return (path, isDirectory) => rules.some((rule) => rule(path, isDirectory));
}
