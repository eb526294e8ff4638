// Half-precision products on a CPU that has no instructions for them.
import { expect, test } from "vitest";
import { caseText } from "./support/cases.ts";
import { check, project } from "./support/cli.ts";

const LIKE_A_GPU = `def results(product, operands, narrow, inner):
    leaves = [operand.to(narrow).requires_grad_() for operand in operands]
    output = product(*(leaf.to(inner) for leaf in leaves)).to(narrow)
    return output, *torch.autograd.grad(output, leaves, output.detach())

def probe_products():
    for narrow in (torch.float16, torch.bfloat16):
        for product, *shapes in (
            (F.linear, (64, 600), (70, 600), (70,)),
            (torch.matmul, (3, 40, 600), (3, 600, 50)),
            (F.conv2d, (2, 40, 12, 12), (30, 40, 3, 3), (30,)),
        ):
            operands = [torch.randn(shape) / 8 for shape in shapes]
            got, wanted = (results(product, operands, narrow, inner) for inner in (narrow, torch.float32))
            torch.testing.assert_close(got, wanted, rtol=0, atol=0)
    large = torch.full((2, 2), 300.0)
    with torch.autocast("cuda"):
        assert (large @ large).isinf().all()
    try:
        large.half() @ large
    except RuntimeError:
        return
    raise AssertionError("Mixed types were multiplied.")

probe_products()`;

const COMPILED = `with torch.autocast("cuda", torch.bfloat16):
    total = torch.compile(lambda x: (x @ x).float().sum())(torch.eye(3, requires_grad=True))
total.backward()
assert total == 3`;

test.each([
  ["are summed in float32 and rounded once, and still overflow and refuse mixed types", LIKE_A_GPU],
  ["are so in compiled code too", COMPILED],
])("%s", async (_, extra) => {
  const cwd = project({ "case.py": caseText({ extra }) });
  const { exitCode, all } = await check(cwd, ["case.py", "--device", "cpu"], { ONEDNN_MAX_CPU_ISA: "AVX2" });
  expect(exitCode, all).toBe(0);
  expect(all).toContain("products and convolutions were summed in float32");
});
