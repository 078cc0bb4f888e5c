import fc from "fast-check";
import { expect, test } from "vitest";
import { parseReply } from "../../src/agent/reply.ts";
import { Transcript } from "../../src/agent/transcript.ts";

test.each([
  ["several blocks", "First\n```repl\na\n```\nthen\n```Python\nb\n```", ["a", "b"]],
  ["CRLF", "```repl\r\na\r\nb\r\n```\r\n", ["a\nb"]],
  ["a block in a list", "1. Run:\n   ```py\n   if a:\n       b\n   ```", ["if a:\n    b"]],
  ["a block opened in mid-line", "Let me look. ```repl\na\n```", ["a"]],
  ["a fence in the code", '```repl\ns = """\n```json\n    ```\n"""\n```', ['s = """\n```json\n    ```\n"""']],
  ["a longer fence", "````repl\n```\n````", ["```"]],
  ["data and shell blocks", "```json\n{}\n```\n```\nx\n```\n```sh\nrm x\n```", []],
  ["drafts while thinking", "<think>\n```repl\ndraft\n```\n</think>\n```repl\na\n```", ["a"]],
  ["thinking that only closes", "```repl\ndraft\n```\nNo.\n</think>\n\n```repl\na\n```", ["a"]],
  ["thinking that closes in mid-line", "```repl\ndraft\n```\nNo.</think>```repl\na\n```", ["a"]],
  ["a draft that thinking leaves open", "```repl\ndraft\n</think>\n```repl\na\n```", ["a"]],
  ["<thinking> after a sentence", "Well.\n<thinking>\n```repl\ndraft\n```\n</thinking>\n```repl\na\n```", ["a"]],
  ["thinking that never ends", "<thinking>\n```repl\ndraft\n```", []],
  ["code about thinking", '```repl\ns.split("</think>")\n```\nThat cuts at `</think>`.', ['s.split("</think>")']],
  ["a whole block in a string", '```repl\ns = """\n```json\n{}\n```\n"""\n```', ['s = """\n```json\n{}\n```\n"""']],
  ["a fence in a short string", "```repl\ns.strip('```') # it's\nb\n```", ["s.strip('```') # it's\nb"]],
  ["a comment about a fence", "```repl\na # drop the ```\nb\n```", ["a # drop the ```\nb"]],
  ["a string that never ends", '```repl\ns = """a\n```', ['s = """a']],
  ["a fence after the code", '```repl\nFINAL("a")```', ['FINAL("a")']],
  ["a fence after a comment", "```repl\na # b```\nThen\n```repl\nc\n```", ["a # b", "c"]],
  ["prose after the fence", "```repl\na\n``` That will do.", ["a"]],
  ["a block on one line", "Run ```repl FINAL(1)```", ["FINAL(1)"]],
  ["another language", "```js\na\n```", []],
  ["an unclosed block", "```repl\na", []],
])("a reply with %s gives the right cells", (_, reply, cells) => {
  expect(parseReply(reply, "python").cells).toEqual(cells);
});

test("JavaScript may hold fences in strings, comments and patterns", () => {
  const code = "/**\n * ```\n */\nconst a = s.replace(/```json/, '```'); // ```\nconst b = `x`";
  expect(parseReply(`\`\`\`js\n${code}\n\`\`\``, "typescript").cells).toEqual([code]);
  expect(parseReply("```js\nconst b = `x````", "typescript").cells).toEqual(["const b = `x`"]);
});

test("a compacted history fits, keeps the task and still alternates", () => {
  const text = fc.integer({ min: 1, max: 9000 }).map((length) => "😀".repeat(length));
  const check = (turns, room) => {
    const transcript = new Transcript("the task");
    for (const [reply, feedback] of turns) {
      transcript.add(reply, feedback);
      transcript.compact(room);
      expect(transcript.size).toBeLessThanOrEqual(room);
    }
    const messages = transcript.messages();
    expect(messages[0].content).toMatch(/^the task/);
    expect(
      messages.every(({ role, content }, at) => role === (at % 2 ? "assistant" : "user") && content.isWellFormed()),
    ).toBe(true);
  };
  fc.assert(fc.property(fc.array(fc.tuple(text, text)), fc.integer({ min: 1000, max: 50_000 }), check), { seed: 4 });
});
