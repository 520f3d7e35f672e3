export const help = "Not available yet.";

export function run(_args: string[]): Promise<void> {
  return Promise.reject(new Error("This command is not available yet"));
}
