/**
 * The environment for the daemons and commands that a test starts. They dial nothing that a public CA signed, and
 * parsing those CAs' certificates is a quarter of what a short command costs.
 */
export const PROGRAM_ENV: NodeJS.ProcessEnv = {
  ...process.env,
  NODE_EXTRA_CA_CERTS: undefined,
  NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ""} --use-openssl-ca`,
  SSL_CERT_FILE: "/dev/null",
};
