// What makes a cell worth a closer look. This is all that an ordinary cell pays for hints.
export const PATH_FAULT =
  /No such file or directory|Permission denied|Read-only file system|\b(ENOENT|EACCES|EROFS)\b|No files found|does not exist|non-existent directory/i;
export const NETWORK_FAULT =
  /failure in name resolution|Name or service not known|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b|resolve host|Network is unreachable|dns error|Failed to download extension|not listed in sandbox\.network|tunnel failed, response 403|TypeError: fetch failed|urlopen error \[Errno 13|connect EACCES|dial (tcp|udp)|UnknownHostException/i;
export const LISTS_FILES =
  /\b(r?glob(Sync)?|listdir|scandir|walk|iterdir|readdir(Sync)?|exists(Sync)?|is_?dir|is_?file)\(|["'`!](ls|find) /;

const OTHER_FAULT =
  /No module named|Cannot find (package|module)|: (command )?not found|CalledProcessError|No matching distribution|not a git repository/;

export function hasSigns(code: string, said: string): boolean {
  return (
    LISTS_FILES.test(code) || (said !== "" && [PATH_FAULT, NETWORK_FAULT, OTHER_FAULT].some((sign) => sign.test(said)))
  );
}
