import { OWN_LABEL, type Secret, secretBytes, secrets } from "../../api/core.ts";
import type { KubeClient } from "../../kube/client.ts";
import { decodeText } from "../../runtime/text.ts";
import { InvalidSource } from "./errors.ts";

/** The Secrets of a Delivery's namespace. */
export interface SourceSecrets {
  get(name: string): Promise<Secret | undefined>;
}

/** The name counts as well as the label, which a Secret that is restored by hand may lose. */
const OWN_PREFIX = "clustercontroller-";

/** Without the CA, which may have any name. */
export function sourceSecretsOf(
  client: KubeClient,
  { namespace, caSecret }: { namespace: string; caSecret?: string | undefined },
): SourceSecrets {
  const objects = client.resource(secrets, namespace);
  return { get: async (name) => (name === caSecret ? forbid(name, "it holds the CA") : objects.get(name)) };
}

/** Never one of the daemon's own, whose keys would let a Delivery's author pass for it. */
export async function readSecret(from: SourceSecrets, name: string): Promise<Secret> {
  if (name.startsWith(OWN_PREFIX)) forbid(name, `names that start with ${OWN_PREFIX} are the daemon's own`);
  const secret = await from.get(name);
  if (!secret) {
    const where = "the namespace of the Delivery itself, which need not be that of its objects";
    throw new InvalidSource(`there is no Secret ${name} in ${where}`, "MissingSecret");
  }
  if (secret.metadata.labels?.[OWN_LABEL] !== undefined || secret.type === "kubernetes.io/service-account-token") {
    forbid(name, "it is the daemon's own, or a service account's token");
  }
  return secret;
}

/** A password or the like, without the line break that `kubectl create secret --from-file` keeps. */
export function lineIn(secret: Secret | undefined, key: string): string | undefined {
  const bytes = secret && secretBytes(secret, key);
  const whole = bytes ? decodeText(bytes, { fatal: false }) : "";
  // On Windows, `echo token > file` writes the space too.
  const text = /[\r\n]/.test(whole) ? whole.trimEnd() : whole;
  if (/\p{Cc}/u.test(text)) {
    throw new InvalidSource(`${key} in the Secret ${secret?.metadata.name} must be one line of text`);
  }
  return text || undefined;
}

function forbid(name: string, why: string): never {
  throw new InvalidSource(`no delivery may read the Secret ${name}: ${why}`, "ForbiddenSecret");
}
