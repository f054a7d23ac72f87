import { printable } from "./git-address.ts";

export const NO_SUCH_COMMIT = "it has no such commit";

const CAUSES: readonly [RegExp, string][] = [
  [/HOST IDENTIFICATION HAS CHANGED/, "its host key is not the one in known_hosts"],
  [/Host key verification failed/, "its host key is not in known_hosts"],
  [/^Load key /m, "the identity is no private key, or has a passphrase"],
  [/Permission denied \(/, "it refused the identity, or that key has a passphrase"],
  [/could not read Username|Authentication failed|returned error: 401/, "it needs credentials, or refused those given"],
  [/returned error: 403/, "it denied access (403)"],
  [/returned error: 30\d/, "it redirects, and credentials are not sent on; name the new URL, which may end in .git"],
  [/repository '.*' not found|does not appear to be a git repository/, "there is no such repository"],
  [/not our ref|unadvertised object|unknown revision/i, NO_SUCH_COMMIT],
  [/certificate|\bCA\b/, "its certificate is not trusted or is for another name; its CA goes in the Secret as ca.crt"],
  [/Could not resolve (host|proxy)/i, "its name does not resolve"],
  [/Failed to connect|Connection refused|Couldn't connect/i, "it takes no connection"],
];

/** Why git failed, in words that are the same each time. */
export function causeOf(stderr: string, hidden: readonly string[]): string {
  const known = CAUSES.find(([sign]) => sign.test(stderr));
  if (known) return known[1];
  const lines = hidden.reduce((text, secret) => text.replaceAll(secret, "***"), stderr).split(/[\r\n]+/);
  const line = lines.find((each) => /^(fatal|error|ssh):/i.test(each)) ?? lines[0] ?? "";
  const told = line.replace(/^\w+: (unable to access '.*?': )?/, "").replace(/ after \d+ m\w*/, "");
  return printable(told).slice(0, 300) || "git failed";
}
