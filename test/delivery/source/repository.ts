import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stdoutOf } from "../../../src/playground/child.ts";
import { scratchDir } from "../../support/scratch.ts";

/** Text, an object to write as JSON, a `link`, or null to delete. */
export type Files = Record<string, string | object | null>;

class Link {
  readonly target: string;

  constructor(target: string) {
    this.target = target;
  }
}
export const link = (target: string) => new Link(target);

const AUTHOR = ["-c", "user.name=Author", "-c", "user.email=author@example.com"];

/** A bare repository for a server to serve, and an author's clone of it. */
export class TestRepository {
  readonly bare: string;
  readonly url: string;
  readonly #clone = scratchDir("clone");
  readonly #pushing: string[];

  /** `pushing` is the arguments by which git pushes through the server. */
  constructor(bare: string, url: string, pushing = ["push", bare]) {
    this.bare = bare;
    this.url = url;
    this.#pushing = pushing;
  }

  async init(): Promise<this> {
    await this.git("init", "--template=", "--initial-branch=main", "--bare", this.bare);
    await this.git("init", "--template=", "--initial-branch=main");
    return this;
  }

  /** Commits these changes and pushes them. Gives the commit's hash. */
  async push(files: Files, branch = "main"): Promise<string> {
    for (const [name, content] of Object.entries(files)) {
      const path = join(this.#clone, name);
      rmSync(path, { recursive: true, force: true });
      if (content === null) continue;
      mkdirSync(dirname(path), { recursive: true });
      if (content instanceof Link) symlinkSync(content.target, path);
      else writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
    }
    await this.git("add", "--ignore-removal", ".");
    await this.git("commit", "--all", "--allow-empty", "--message=Change");
    await this.publish(`HEAD:refs/heads/${branch}`);
    return this.git("rev-parse", "HEAD");
  }

  async publish(refspec: string): Promise<void> {
    await this.git(...this.#pushing, "--force", refspec);
  }

  git(...args: string[]): Promise<string> {
    return this.feed("", ...args);
  }

  async feed(input: string, ...args: string[]): Promise<string> {
    const env = { PATH: process.env.PATH, HOME: this.#clone, GIT_CONFIG_NOSYSTEM: "1" };
    return (await stdoutOf(["git", ...AUTHOR, ...args], { cwd: this.#clone, env, input })).trim();
  }
}
