import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { Child, stdoutOf } from "../../../src/playground/child.ts";
import { LOOPBACK, reservePort } from "../../../src/playground/ports.ts";
import { scratchDir } from "../../support/scratch.ts";
import { debianPackage } from "../../support/tools.ts";
import { TestRepository } from "./repository.ts";

export async function keyPair(passphrase = "") {
  const path = join(scratchDir("key"), "key");
  await stdoutOf(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-C", "", "-f", path]);
  return { path, private: readFileSync(path, "utf8"), public: readFileSync(`${path}.pub`, "utf8").trim() };
}

export type SshGitServer = Awaited<ReturnType<typeof startSshGitServer>>;

/** Debian's sshd. Through nss_wrapper it has accounts of its own, of which `git` is whoever runs the tests. */
export async function startSshGitServer() {
  const unpacked = await debianPackage("sshd", ["openssh-server libwrap0 libnss-wrapper"]);
  const files = readdirSync(unpacked, { recursive: true, encoding: "utf8" });
  const wrapper = join(unpacked, files.find((file) => file.endsWith("/libnss_wrapper.so")) ?? "");
  const [dir, port, host, client] = [scratchDir("sshd"), await reservePort(), await keyPair(), await keyPair()];
  const written = (name: string, ...lines: string[]): string => {
    writeFileSync(join(dir, name), `${lines.join("\n")}\n`);
    return join(dir, name);
  };
  const { uid, gid } = userInfo();
  // As root, it confines a connection to this empty directory until the login.
  if (uid === 0) mkdirSync("/run/sshd", { recursive: true, mode: 0o755 });
  const config = written(
    "sshd_config",
    `ListenAddress ${port.address}`,
    `HostKey ${host.path}`,
    `AuthorizedKeysFile ${written("authorized_keys", `restrict ${client.public}`)}`,
    `SetEnv "PATH=${process.env.PATH}"`,
    "AuthenticationMethods publickey",
    "PermitRootLogin prohibit-password",
    "AllowUsers git",
    "StrictModes no",
    "PidFile none",
  );
  const env = {
    LD_PRELOAD: wrapper,
    LD_LIBRARY_PATH: dirname(wrapper),
    NSS_WRAPPER_PASSWD: written("passwd", `git:*:${uid}:${gid}::${dir}:/bin/sh`, "sshd:*:65534:65534::/:/bin/false"),
    NSS_WRAPPER_GROUP: written("group", `git:x:${gid}:`),
  };
  const logFile = join(dir, "sshd.log");
  const sshd = new Child("sshd", [join(unpacked, "usr/sbin/sshd"), "-D", "-e", "-f", config], { logFile, env });
  const log = () => readFileSync(logFile, "utf8");
  await sshd.until(() => log().includes("Server listening"), new AbortController().signal);

  const knownAs = (key: string) => `[${LOOPBACK}]:${port.number} ${key}\n`;
  return {
    credentials: { identity: client.private, known_hosts: knownAs(host.public) },
    knownAs,
    logins: () => log().match(/Accepted publickey/g)?.length ?? 0,
    close: () => sshd.stop("SIGTERM").finally(port.release),
    create(name: string): Promise<TestRepository> {
      const bare = join(dir, `${name}.git`);
      return new TestRepository(bare, `ssh://git@${port.address}${bare}`).init();
    },
  };
}
