pragma solidity ^0.8.0;

// Moves ether in every way that the EVM has. Each method takes one address, so tests encode one word.
contract Mover {
    receive() external payable {}

    function forward(address payable to) public payable {
        sha256("a precompile, which trace_block leaves out");
        to.transfer(msg.value / 2);
    }

    function payAndRevert(address payable to) external payable {
        to.transfer(msg.value);
        revert("halfway");
    }

    function revertHalfway(address payable to) external payable {
        to.transfer(1);
        try this.payAndRevert{value: 20}(to) {} catch {}
        try this.runOutOfGas{value: 30, gas: 50000}(to) {} catch {}
        to.transfer(300);
    }

    function runOutOfGas(address payable to) external payable {
        to.transfer(msg.value);
        while (true) {}
    }

    function overdraw(address to) external payable {
        (bool ok,) = to.call{value: address(this).balance + 1}("");
        require(!ok);
    }

    function delegate(address payable to) external payable {
        (bool ok,) = address(new Doomed()).delegatecall(abi.encodeCall(Doomed.pay, (to)));
        require(ok);
    }

    function create(address payable to) external payable {
        new Doomed{value: 4000}();
        new Doomed{value: 50000, salt: bytes32(block.number)}().destroy(to);
        try new Stillborn{value: 6}() {} catch {}
    }

    // What an account gets once it is destroyed, or leaves to itself, is gone.
    function burn(address payable to) external payable {
        Doomed late = new Doomed{value: 7}();
        late.destroy(to);
        payable(late).transfer(866);
        Doomed selfish = new Doomed{value: 99}();
        selfish.destroy(payable(selfish));
    }
}

contract Doomed {
    constructor() payable {}

    receive() external payable {}

    function pay(address payable to) external payable {
        to.transfer(msg.value / 3);
    }

    function destroy(address payable to) external payable {
        selfdestruct(to);
    }

    // Some nodes trace these two alike.
    function payTwice(address payable to) external payable {
        to.transfer(address(this).balance / 2);
        selfdestruct(to);
    }

    function payAll(address payable to) external payable {
        to.transfer(address(this).balance);
        selfdestruct(payable(this));
    }

    function payOnce(address payable to) external payable {
        to.transfer(address(this).balance / 2);
        selfdestruct(payable(this));
    }
}

contract Stillborn {
    constructor() payable {
        revert();
    }
}
