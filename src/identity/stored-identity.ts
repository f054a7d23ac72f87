import * as z from "zod";
import type { Format } from "../state/document.ts";

const cure = "restore it from a backup, or delete it and join again with a token made by `token create --replace`";

export const KEY_DOCUMENT = "key";
export const IDENTITY_DOCUMENT = "identity";

/** The key that is offered in a join. It is stored first, so that a join that is cut off can be repeated. */
export const keyFormat: Format<{ name: string; privateKey: string }> = {
  version: 1,
  schema: z.object({ name: z.string(), privateKey: z.string() }),
  cure,
};

const identitySchema = z.object({
  name: z.string(),
  /** PKCS #8, in PEM. */
  privateKey: z.string(),
  certificate: z.string(),
  caCertificate: z.string(),
  /** The token that it joined with. A revoked daemon never tries that one again. */
  tokenId: z.string(),
});
export type StoredIdentity = z.infer<typeof identitySchema>;

export const identityFormat: Format<StoredIdentity> = { version: 1, schema: identitySchema, cure };
